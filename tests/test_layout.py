import re
from pathlib import Path

import pytest

PACKAGE = Path(__file__).parents[1] / "trackfleet"
LOWER = {"tracker", "metrics", "io", "cluster"}
MAY_IMPORT = {name: set() for name in LOWER} | {"report": {"io", "metrics"}, "jobs": LOWER | {"report"}}


def imports(package):
    sources = "\n".join(path.read_text() for path in (PACKAGE / package).rglob("*.py"))
    return set(re.findall(r"^\s*(?:from|import) (ray|trackfleet\.\w+)", sources, re.MULTILINE))


@pytest.mark.parametrize("package", MAY_IMPORT)
def test_imports_run_one_way(package):
    siblings = {name for name in (*MAY_IMPORT, "cli") if f"trackfleet.{name}" in imports(package)}
    assert siblings - {package} <= MAY_IMPORT[package]
    assert ("ray" in imports(package)) == (package == "cluster")
