import functools
import hashlib
import http.server
import os
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import numpy as np
import pytest

from tests.tracker.checkpoints import contract_settings, generated_tensors
from trackfleet.errors import JobStoppedError, UsageError
from trackfleet.tracker.base import Box, Start
from trackfleet.tracker.ccft import Ccft, CcftSettings
from trackfleet.tracker.deep.layouts import LAYOUTS


@pytest.fixture(scope="module")
def torch():
    return pytest.importorskip("torch")


@pytest.fixture(scope="module")
def official_file(torch, tmp_path_factory):
    """As torchvision's: VGG-19, in PyTorch's older format, and named after its hash."""
    path = tmp_path_factory.mktemp("served") / "unnamed"
    torch.save(generated_tensors("vgg19"), path, _use_new_zipfile_serialization=False)
    return path.rename(path.with_name(f"vgg19-{hashlib.sha256(path.read_bytes()).hexdigest()[:8]}.pth"))


@pytest.fixture
def server(official_file, tmp_path, monkeypatch):
    """Stands in for the official server."""
    requests = []

    class Handler(http.server.SimpleHTTPRequestHandler):
        def log_request(self, *_):
            requests.append(self.path)

    handler = functools.partial(Handler, directory=official_file.parent)
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as httpd:
        threading.Thread(target=httpd.serve_forever, args=(0.01,)).start()

        def publish(name):
            url = f"http://127.0.0.1:{httpd.server_port}/{name}"
            monkeypatch.setitem(LAYOUTS, "vgg19", LAYOUTS["vgg19"]._replace(official_url=url))
            return url

        monkeypatch.setenv("TRACKFLEET_CACHE", str(tmp_path / "cache"))
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        yield SimpleNamespace(url=publish(official_file.name), publish=publish, requests=requests)
        httpd.shutdown()


def prepare(**settings):
    return Ccft.prepare(CcftSettings(**settings))


def test_the_layout_is_torchvisions():
    ends = {name: [block[-1].name for block in layout.blocks()[2:]] for name, layout in LAYOUTS.items()}
    assert ends["vgg19"] == ["features.16", "features.25", "features.34"]
    assert ends["vgg16"] == ["features.14", "features.21", "features.28"]


def test_the_default_weights_are_fetched_once_per_machine(server, official_file, tmp_path):
    with ThreadPoolExecutor(3) as threads:
        digests = {future.result() for future in [threads.submit(prepare) for _ in range(3)]}
    assert digests == {prepare(), prepare(weights=str(official_file))}
    assert server.requests == [f"/{official_file.name}"]
    assert {path.suffix for path in (tmp_path / "cache/weights").iterdir()} - {".lock"} == {".safetensors"}


def test_a_download_with_the_wrong_hash_is_refused_and_not_kept(server, official_file, tmp_path):
    os.link(official_file, official_file.with_name("vgg19-00000000.pth"))
    server.publish("vgg19-00000000.pth")
    with pytest.raises(UsageError, match=r"damaged.*not 00000000"):
        prepare()
    assert {path.suffix for path in (tmp_path / "cache/weights").iterdir()} <= {".lock"}


def test_a_failed_download_says_what_to_do_and_hides_the_signature(server):
    with pytest.raises(UsageError, match=r"404.*Set weights=") as refusal:
        prepare(weights=server.publish("missing.pth") + "?signature=secret")
    assert "secret" not in str(refusal.value)


def test_a_cache_that_cannot_be_written_is_named(server, tmp_path):
    (tmp_path / "cache").write_text("a file")
    with pytest.raises(UsageError, match="TRACKFLEET_CACHE"):
        prepare()


def test_other_urls_go_through_fsspec(server, official_file):
    assert prepare(weights=official_file.as_uri()) == prepare(weights=str(official_file))


def test_a_hugging_face_name_is_found_in_the_hubs_cache(torch, tmp_path, monkeypatch):
    model = tmp_path / "models--someone--vgg16.in1k"
    settings = contract_settings(model / "snapshots/abc")
    os.link(settings["weights"], model / "snapshots/abc/model.safetensors")
    (model / "refs").mkdir()
    (model / "refs/main").write_text("abc")
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path))
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    assert prepare(backbone="vgg16", weights="someone/vgg16.in1k") == prepare(**settings)
    with pytest.raises(UsageError, match="someone/other"):
        prepare(backbone="vgg16", weights="someone/other")


def test_the_digest_follows_a_replaced_file(torch, tmp_path):
    digests = set()
    for seed in (1, 2):
        torch.save(generated_tensors("vgg16", seed), tmp_path / "own.pt")
        digests.add(prepare(backbone="vgg16", weights=str(tmp_path / "own.pt")))
    assert len(digests) == 2


def test_the_other_backbones_weights_name_the_setting(official_file):
    with pytest.raises(UsageError, match="set backbone=vgg19"):
        prepare(backbone="vgg16", weights=str(official_file))


def test_files_that_are_not_whole_plain_weights_are_refused(torch, official_file, tmp_path):
    (tmp_path / "cut.pth").write_bytes(official_file.read_bytes()[:100_000])
    (tmp_path / "page.safetensors").write_text("<html>Sign in</html>")
    torch.save(torch.nn.Linear(2, 2), tmp_path / "module.pt")
    torch.save({"conv1.weight": torch.zeros(3)}, tmp_path / "resnet.pt")
    torch.save(generated_tensors("vgg19") | {"features.0.bias": torch.full((64,), torch.nan)}, tmp_path / "nan.pt")
    causes = {
        "cut.pth": "not a whole",
        "page.safetensors": "not a whole",
        "module.pt": "plain tensors",
        "resnet.pt": "not those of vgg19",
        "nan.pt": "not finite",
        "absent.pt": "No such file",
    }
    for name, cause in causes.items():
        with pytest.raises(UsageError, match=cause):
            prepare(weights=str(tmp_path / name))


def test_a_node_without_the_weights_stops_the_job_rather_than_fail_its_clips(tmp_path):
    start = Start(np.zeros((40, 40, 3), np.uint8), Box(5, 5, 10, 10))
    with pytest.raises(JobStoppedError):
        Ccft(CcftSettings(weights=str(tmp_path / "absent.pt")), start)


def test_without_torch_the_settings_can_be_read_and_preparing_says_what_to_install():
    program = """
import sys
sys.modules["torch"] = None
from trackfleet.tracker.spec import make_spec
spec = make_spec("ccft", {})
print(spec.values["backbone"], spec.wants_gpu)
spec.prepare()
"""
    result = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert result.stdout == "vgg19 True\n"
    assert "UsageError: ccft needs torch" in result.stderr
    assert "pip install '.[deep]'" in result.stderr
