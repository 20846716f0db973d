import numpy as np
import pytest

import trackfleet
from trackfleet.io import synthetic
from trackfleet.redaction import redact
from trackfleet.tracker.spec import parse_specs


@pytest.mark.parametrize("view", [lambda f: f, lambda f: f[..., 1], lambda f: f[..., ::-1], np.asfortranarray])
def test_a_tracker_follows_frames_in_any_memory_layout(view):
    scene = synthetic.motion(frames=30)
    tracker = trackfleet.create_tracker("fs-emkcf")
    tracker.init(view(scene[0]), scene.boxes[0])
    estimate = [tracker.update(view(frame)) for frame in list(scene)[1:]][-1]
    assert estimate.status == "tracked"
    assert estimate.box == pytest.approx(tuple(scene.boxes[-1]), abs=4)


def test_misuse_is_named():
    tracker, frame = trackfleet.create_tracker("kcf"), np.zeros((60, 80, 3), np.uint8)
    with pytest.raises(trackfleet.UsageError, match="init before update"):
        tracker.update(frame)
    for pixels, box, cause in [
        (frame / 255, (1, 1, 9, 9), "uint8"),
        (frame, (1, 1, 0, 9), "no area"),
        (frame, (1, 1, float("nan"), 9), "no area"),
        (frame, (80, 1, 9, 9), "outside"),
        (frame, (1, 1, 9e9, 9), "times the frame"),
        (frame, (1, 1, 9), "x, y, w, h"),
    ]:
        with pytest.raises(trackfleet.InputError, match=cause):
            tracker.init(pixels, box)
    tracker.init(frame, (1, 1, 9, 9))
    with pytest.raises(trackfleet.InputError, match="from 80 x 60 to 40 x 30"):
        tracker.update(frame[:30, :40])


@pytest.mark.parametrize(
    ("text", "labels"),
    [
        ("kcf", ["kcf"]),
        ("kcf: padding = 2.00", ["kcf:padding=2"]),
        ("kcf:padding=2,label=wide", ["wide"]),
        ("kcf:sigma=[0.2,0.5],padding=[1,2]", [f"kcf:padding={p},sigma={s}" for s in (0.2, 0.5) for p in (1, 2)]),
        ("kcf:sigma=0.2,padding=[1,2],label=k", ["k:padding=1", "k:padding=2"]),
        ("ccft:weights=https://me:pw@host/w.pth?sig=secret", ["ccft:weights=https://***@host/w.pth?***"]),
    ],
)
def test_labels_are_canonical(text, labels):
    assert [spec.label for spec in parse_specs([text])] == labels


@pytest.mark.parametrize(
    ("texts", "message"),
    [
        (["fs-emkfc"], "did you mean 'fs-emkcf'"),
        (["kcf:paddin=2"], "no setting 'paddin'; did you mean 'padding'"),
        (["kcf:padding=wide"], "padding=wide"),
        (["kcf:padding=nan"], "padding=nan"),
        (["kcf:padding"], "key=value"),
        (["kcf:padding=1,padding=2"], "once"),
        (["kcf:label=x", "cn2:label=x"], "two different trackers"),
        (["kcf:padding=[" + "1," * 40 + "1],sigma=[" + "1," * 40 + "1]"], "more than 1000"),
        (["no_such_module:Tracker"], "no module 'no_such_module'"),
        ([], "no tracker"),
    ],
)
def test_bad_specs_are_explained(texts, message):
    with pytest.raises(trackfleet.UsageError, match=message):
        parse_specs(texts)


def test_only_credentials_are_redacted():
    assert redact("a s3://k:p@ss@b/c az://d/e?sig=1&x=2 f") == "a s3://***@b/c az://d/e?*** f"
    assert redact("s3://bucket/me@home/why?.mp4") == "s3://bucket/me@home/why?.mp4"
