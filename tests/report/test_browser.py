import shutil

import pytest

from tests.report.runs import make_run

HOSTILE = [
    "<script>alert(1)</script>",
    '"><img src=missing.png>',
    "</text></svg><h1>x",
    "=1+1",
    "$x$",
    "_name",
    "{{7*7}}",
]
_QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-sync", "--disable-quic"]


@pytest.fixture(scope="module")
def browser():
    playwright = pytest.importorskip("playwright.sync_api")
    if not (chromium := shutil.which("chromium")):
        pytest.skip("chromium is not on PATH")
    with playwright.sync_playwright() as driver:
        browser = driver.chromium.launch(executable_path=chromium, args=_QUIET)
        yield browser
        browser.close()


@pytest.fixture(scope="module")
def report(tmp_path_factory):
    """A page with each hostile name as a tracker, clip, attribute, setting and cause."""
    folder = tmp_path_factory.mktemp("run")
    outcomes = dict.fromkeys(HOSTILE, 0.5) | {"long" * 60: 0.9}
    make_run(
        folder,
        {label: outcomes | {"failing": label} for label in HOSTILE},
        dataset=HOSTILE[0],
        attributes=dict.fromkeys(HOSTILE, tuple(HOSTILE)),
        settings={name: name for name in HOSTILE},
        no_truth=HOSTILE[4:],
    )
    return (folder / "report.html").as_uri()


@pytest.mark.parametrize("width", [1400, 360])
def test_the_page_opens_offline_without_errors_and_names_stay_text(browser, report, width):
    page = browser.new_page(viewport={"width": width, "height": 900})
    problems, requests = [], []
    for event in ("console", "pageerror", "dialog"):
        page.on(event, lambda problem: problems.append(problem))
    page.on("request", lambda request: requests.append(request.url))
    page.goto(report)
    for summary in page.locator("summary").all():
        summary.click()

    assert (problems, requests) == ([], [report])
    assert (page.locator("script, img").count(), page.locator("h1").count()) == (0, 1)
    assert page.locator("h2").inner_text() == HOSTILE[0]
    assert sorted(page.locator("table.ranking td.name").all_inner_texts()) == sorted(HOSTILE)
    assert sorted(page.locator("table.failures td.text").all_inner_texts()) == sorted(HOSTILE)
    assert set(HOSTILE) <= set(page.locator("svg text.title").all_text_contents())
    legend = page.locator("svg").first.locator("g text").all_text_contents()
    assert sorted(entry.rpartition(" [")[0] for entry in legend) == sorted(HOSTILE)
    assert page.evaluate("document.documentElement.scrollWidth") <= width
