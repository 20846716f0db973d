"""report.html: one page with no script and no outside file. Every run writes it, so it never imports matplotlib."""

from collections.abc import Sequence
from itertools import islice

import jinja2

from trackfleet.errors import UsageError
from trackfleet.io.results import Results
from trackfleet.io.storage import Storage, join
from trackfleet.redaction import redact
from trackfleet.report.contents import contents
from trackfleet.report.svg import Layout
from trackfleet.report.text import shorten

_SIGNATURE = b'<meta name="generator" content="trackfleet">'
_FORMATS = {"count": ",", "score": ".3f", "share": ".1%", "speed": ",.0f"}


def write_report(results: Sequence[Results], out: str, storage: Storage) -> str:
    """Write `out`/report.html and return its URL. A page that something else wrote is never replaced."""
    url = join(out, "report.html")
    if storage.exists(url) and _SIGNATURE not in storage.read(url):
        raise UsageError(f"{redact(url)} was not written by trackfleet: move it, or choose another --out")
    storage.write(url, render_page(results).encode(errors="replace"))
    return url


def render_page(results: Sequence[Results]) -> str:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("trackfleet.report"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        finalize=lambda value: redact(value) if type(value) is str else value,
    )
    environment.filters.update(shorten=shorten, number=_number, signed=_signed)
    title = ", ".join(dict.fromkeys(result.manifest["dataset"] for result in results))
    template = environment.get_template("report.html")
    return template.render(title=title, sections=contents(results), layout=Layout, islice=islice)


def _number(value: float, kind: str) -> str:
    return format(value, ".3g" if kind == "speed" and value < 100 else _FORMATS[kind])


def _signed(value: float) -> str:
    return f"{value:+z.3f}".replace("-", "\N{MINUS SIGN}")
