"""What the commands print. Results go to standard output, and everything else to standard error."""

import json
import re
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from datetime import timedelta
from functools import partial
from typing import TYPE_CHECKING, Any

from rich import box
from rich.console import Console
from rich.progress import Progress
from rich.table import Table

from trackfleet.metrics.rules import SCORE_TITLES, rules_named
from trackfleet.redaction import redact

if TYPE_CHECKING:
    from trackfleet.io.output import Output
    from trackfleet.jobs.check import Findings

SHOWN_FAILURES = 20
_CONTROL = re.compile(r"[\x00-\x09\x0b-\x1f\x7f-\x9f]")


def as_json(content: Any) -> None:
    print(json.dumps(content, indent=2))


def say(*messages: str) -> None:
    for message in messages:
        print(_plain(message), file=sys.stderr)


@contextmanager
def counting(title: str, total: int) -> Iterator[Callable[[int], None]]:
    with Progress(console=Console(stderr=True), transient=True, disable=not sys.stderr.isatty()) as bar:
        yield partial(bar.advance, bar.add_task(title, total=total))


def outcome(summary: dict[str, Any], labels: Sequence[str], output: "Output", wants_json: bool) -> int:
    """Print a summary and the failures of `labels`. Returns the exit status."""
    (as_json if wants_json else _summary)(summary)
    failed = sum(scores["failed"] for label, scores in summary["trackers"].items() if label in labels)
    if failed:
        from trackfleet.jobs.status import failures_of

        say(*_failure_lines(failures_of(output, labels), failed))
    say(f"Report: {output.locate('report.html')}")
    return int(failed > 0)


def status(found: dict[str, Any]) -> None:
    driver, line = found["driver"], f"{found['state'].capitalize()}: {found['clips']:,} clips"
    if found["removed_clips"]:
        line += f", and the rows of {found['removed_clips']:,} that the source no longer has"
    if found["state"] == "running" and driver["frames_total"]:
        line += f". {driver['frames_done']:,} of {driver['frames_total']:,} frames on {driver['host']}"
        line += f", {timedelta(seconds=round(driver['seconds_left']))} left" if driver["seconds_left"] else ""
    rows = [[label, *(f"{count:,}" for count in counts.values())] for label, counts in found["trackers"].items()]
    _table(line + ".", ["Tracker", "Done", "Failed", "Pending"], rows)
    for text in _failure_lines(found["failures"], sum(counts["failed"] for counts in found["trackers"].values())):
        print(_plain(text))


def rankings(found: list[dict[str, Any]]) -> None:
    for comparison in found:
        headline, *others = comparison["scores"]
        rows = [
            [
                row["tracker"],
                _number(row["rank"], "d"),
                _number(row[headline], ".3f") + _interval(row["intervals"][headline]),
                _number(row["difference"], "+z.3f") + _interval(row["difference_interval"]),
                *(_number(row[name], ".3f") for name in others),
                _number(row["fps"], ",.0f"),
                f"{row['failed']:,}",
            ]
            for row in comparison["trackers"]
        ]
        title = "{dataset}: ranked on {common_clips:,} of {clips:,} clips, {protocol}, {rules} rules".format(
            **comparison
        )
        scores = [f"{SCORE_TITLES[headline]} [95%]", "To the best [95%]", *map(SCORE_TITLES.get, others)]
        _table(title, ["Tracker", "Rank", *scores, "Frames/s", "Failed"], rows)


def findings(found: "Findings") -> None:
    for line in (*found.notes, *map(str, found.problems)):
        print(_plain(line))
    about = "about " if found.frames_estimated else ""
    print(
        f"{found.ready:,} of {found.clips:,} clips are ready: {about}{found.frames:,} frames"
        f" in {found.sources:,} sources. {found.with_truth:,} have ground truth, scored under {found.rules} rules."
    )


def catalogue(found: dict[str, Any]) -> None:
    for name, tracker in found.items():
        print(f"{name}: {tracker['description']}")
        defaults = {key: f"{key}={_setting(setting['default'])}" for key, setting in tracker["settings"].items()}
        width = max(map(len, defaults.values()), default=0)
        for key, setting in tracker["settings"].items():
            print(f"    {defaults[key]:{width}}  {setting['description']}".rstrip())
        print()


def _summary(summary: dict[str, Any]) -> None:
    rules = rules_named(summary["rules"])
    ranked = list(summary["trackers"].items())
    comparable = len(ranked) == 1 or all(scores["clips"] == summary["clips"] for _, scores in ranked)
    if comparable:
        ranked.sort(key=lambda item: -(item[1][rules.headline] or 0))
    rows = [
        [
            label,
            *(_number(scores[name], ".3f") for name in rules.scores),
            _number(scores["fps"], ",.0f"),
            *(f"{scores[name]:,}" for name in ("clips", "scored_clips", "failed")),
        ]
        for label, scores in ranked
    ]
    title = f"{summary['dataset']}: {summary['clips']:,} clips, {summary['protocol'].upper()}, {rules.name} rules"
    _table(title, ["Tracker", *map(SCORE_TITLES.get, rules.scores), "Frames/s", "Clips", "Scored", "Failed"], rows)
    if not comparable:
        print("Each score covers the clips that its tracker finished. The report ranks on those that all finished.")


def _failure_lines(failures: list[dict[str, str]], total: int) -> list[str]:
    """One line for a clip and cause, however many trackers it cost."""
    trackers: dict[tuple[str, str], list[str]] = {}
    for failure in failures:
        trackers.setdefault((failure["clip"], failure["error"]), []).append(failure["tracker"])
    shown = list(trackers.items())[:SHOWN_FAILURES]
    lines = [f"Failed: {clip} ({', '.join(labels)}): {error}" for (clip, error), labels in shown]
    more = total - sum(len(labels) for _, labels in shown)
    return [*lines, f"{more:,} more failures are in failures/*.parquet."] if more > 0 else lines


def _table(title: str, headings: Sequence[str | None], rows: Iterable[Sequence[str]]) -> None:
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    for position, heading in enumerate(headings):
        table.add_column(heading or "", justify="right" if position else "left", overflow="fold")
    for row in rows:
        table.add_row(*map(_plain, row))
    print(_plain(title))
    Console(markup=False, emoji=False, highlight=False, width=None if sys.stdout.isatty() else 1000).print(table)


def _number(value: float | None, style: str) -> str:
    return "-" if value is None else format(value, style)


def _interval(bounds: Sequence[float] | None) -> str:
    return f" [{', '.join(_number(bound, 'z.3f') for bound in bounds)}]" if bounds else ""


def _setting(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value)


def _plain(text: str) -> str:
    """Names come from users' files, and must not steer the terminal."""
    return _CONTROL.sub(lambda match: repr(match[0])[1:-1], redact(text))
