"""The environment in which OpenCV's trackers run. Their wheel cannot be installed beside the plain one."""

import subprocess
import venv
from pathlib import Path

PEERS = {"opencv-csrt": "TrackerCSRT", "opencv-kcf": "TrackerKCF"}
REQUIREMENT = "opencv-contrib-python-headless"
FOLDER = Path(__file__).parents[1] / ".cache" / "peers"


def peer_python() -> Path:
    """The interpreter of the peers' environment, which is created on first use."""
    python, ready = FOLDER / "bin" / "python", FOLDER / "ready"
    if not (python.exists() and ready.exists()):
        venv.create(FOLDER, clear=True, symlinks=True, with_pip=True)
        subprocess.run([python, "-m", "pip", "install", "--quiet", REQUIREMENT], check=True)
        ready.touch()
    return python
