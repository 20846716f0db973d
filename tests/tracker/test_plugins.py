import sys

import numpy as np
import pytest

import trackfleet
from trackfleet.tracker.spec import catalogue, parse_specs

FRAME = np.full((60, 80, 3), 9, np.uint8)
SOURCE = '''
from {name}_helper import STEP

class Mine:
    """Walks to the right."""
    def __init__(self, speed=1, name="007", answer=None):
        self.speed, self.name, self.answer = speed, name, answer
    def init(self, frame, box):
        self.box = box
    def update(self, frame):
        frame[:] = 0
        self.box[0] += self.speed * STEP
        return self.box if self.answer is None else eval(self.answer)
'''


@pytest.fixture
def module(tmp_path, monkeypatch):
    name = f"plugin_{tmp_path.name}"
    (tmp_path / f"{name}.py").write_text(SOURCE.format(name=name))
    (tmp_path / f"{name}_helper.py").write_text("STEP = 2")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    return name


def second_estimate(name, **settings):
    tracker = trackfleet.create_tracker(name, **settings)
    tracker.init(FRAME, (10, 10, 20, 20))
    return tracker.update(FRAME)


def test_a_class_in_the_working_directory_gets_its_settings_and_a_frame_of_its_own(module):
    assert second_estimate(f"{module}:Mine", speed=3) == ((16, 10, 20, 20), 1.0, "tracked")
    assert FRAME.min() == 9
    (spec,) = parse_specs([f"{module}:Mine:speed=2.5,name=12"])
    assert (spec.label, spec.values) == (
        f"{module}:Mine:name=12,speed=2.5",
        {"speed": 2.5, "name": "12", "answer": None},
    )
    with pytest.raises(trackfleet.UsageError, match="did you mean 'speed'"):
        parse_specs([f"{module}:Mine:sped=2"])


def test_a_change_to_a_module_that_it_imports_is_a_change_to_the_tracker(module, tmp_path):
    before = parse_specs([f"{module}:Mine"])[0].prepare()
    (tmp_path / f"{module}_helper.py").write_text("STEP = 10")
    assert parse_specs([f"{module}:Mine"])[0].prepare() != before
    assert second_estimate(f"{module}:Mine").box.x == 20


@pytest.mark.parametrize("answer", ["(0, 0, 0, 0)", "(1, 2, float('nan'), 4)", "None"])
def test_an_empty_box_means_lost_and_is_not_a_position(module, answer):
    assert second_estimate(f"{module}:Mine", answer=answer) == ((10, 10, 20, 20), 0.0, "lost")


def test_an_answer_that_is_no_box_is_named(module):
    with pytest.raises(TypeError, match=r"update returned \(True, \(1, 2, 3, 4\)\)"):
        second_estimate(f"{module}:Mine", answer="(True, (1, 2, 3, 4))")


def test_an_entry_point_gives_a_tracker_a_name(module, tmp_path):
    (info := tmp_path / "mine-1.dist-info").mkdir()
    (info / "METADATA").write_text("Name: mine\nVersion: 1\n")
    (info / "entry_points.txt").write_text(f"[trackfleet.trackers]\nwalker = {module}:Mine\n")
    sys.path.insert(0, str(tmp_path))
    assert second_estimate("walker").box.x == 12
    assert catalogue()["walker"]["description"] == "Walks to the right."


def test_a_got10k_tracker_works_as_it_is(module, tmp_path):
    pytest.importorskip("got10k.trackers")
    (tmp_path / "siam.py").write_text(
        "from got10k.trackers import Tracker\n"
        "class Siam(Tracker):\n"
        "    def __init__(self): super().__init__('Siam')\n"
        "    def init(self, image, box): self.box = box\n"
        "    def update(self, image): return self.box + [image.convert('L').size[0], 0, 0, 0]\n"
    )
    assert second_estimate("siam.py:Siam").box == (90, 10, 20, 20)
    assert second_estimate("got10k.trackers:IdentityTracker").box == (10, 10, 20, 20)


@pytest.mark.parametrize(
    ("source", "cause"), [("class A: pass", "init and update"), ("1 / 0", "ZeroDivision"), ("(", "never closed")]
)
def test_a_broken_plugin_stops_the_run_before_it_starts(tmp_path, source, cause):
    (path := tmp_path / f"broken_{len(source)}.py").write_text(source)
    with pytest.raises(trackfleet.UsageError, match=cause):
        parse_specs([f"{path}:A"])


WRAPPER = """
import math, pathlib, sys
sys.path.insert(0, str(pathlib.Path(__file__).parent / "vendor"))
from {0}_models.net import STEP
import {0}_config

class T:
    def __init__(self, limit=math.inf, rate=1, size=(1, 2)):
        self.box = (STEP * rate, min(limit, {0}_config.Y), *size)
    def init(self, frame, box): pass
    def update(self, frame): return self.box
"""


def research_code(folder, prefix, y):
    files = {f"{prefix}_{y}.py": WRAPPER.format(prefix), f"{prefix}_models/net.py": "STEP = 8"}
    for name, text in (files | {f"vendor/{prefix}_config.py": f"Y = {y}"}).items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
    return f"{folder}/{prefix}_{y}.py:T"


def test_research_code_travels_whole_and_keeps_its_defaults(module, tmp_path):
    name = research_code(tmp_path / "a", module, 5)
    assert second_estimate(name, rate=".25").box == (2, 5, 1, 2)
    carried = {path.relative_to(tmp_path / "a").as_posix() for _, path, _ in parse_specs([name])[0].plugin.modules}
    assert carried == {f"{module}_5.py", f"{module}_models/net.py", f"vendor/{module}_config.py"}


def test_two_trackers_with_different_modules_of_one_name_are_kept_apart(module, tmp_path):
    names = [research_code(tmp_path / str(y), module, y) for y in (1, 22)]
    with pytest.raises(trackfleet.UsageError, match=f"both imported as {module}_config"):
        parse_specs(names)
    assert second_estimate(names[1]).box.y == 22
