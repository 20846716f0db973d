"""How long a user waits: for help, for the first demo with its compilation, and for later ones.

python -m benchmarks.startup
"""

import argparse
import os
import statistics
import subprocess
import time
from pathlib import Path

from benchmarks.harness import COMMAND, main, show


def seconds(scratch: Path, *arguments: object) -> float:
    began = time.perf_counter()
    environment = os.environ | {"NUMBA_CACHE_DIR": str(scratch / "kernels")}
    subprocess.run([*COMMAND, *map(str, arguments)], env=environment, check=True, capture_output=True)
    return time.perf_counter() - began


def waits(_: argparse.Namespace, scratch: Path) -> None:
    show("--help", f"{statistics.median(seconds(scratch, '--help') for _ in range(9)):.2f} s", "0.3 s")
    show("The first demo, with nothing compiled", f"{seconds(scratch, 'demo', '--out', scratch / 'a'):.1f} s", "60 s")
    show("A later demo, in a new folder", f"{seconds(scratch, 'demo', '--out', scratch / 'b'):.1f} s", "15 s")


if __name__ == "__main__":
    main({"waits": waits}, argparse.ArgumentParser(description=__doc__))
