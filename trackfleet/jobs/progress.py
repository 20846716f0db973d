"""Tells the user how a run is going: a bar on a terminal, plain lines anywhere else."""

import sys
import time
from collections import deque
from datetime import timedelta
from typing import Any, Self

from rich import progress
from rich.console import Console

from trackfleet.redaction import redact

_LINE_SECONDS = 10.0
_RATE_SECONDS = 60.0


class Progress:
    def __init__(self, quiet: bool) -> None:
        self.failed = 0
        self._console = Console(
            file=sys.stderr, quiet=quiet, markup=False, highlight=False, emoji=False, soft_wrap=True
        )
        columns = (progress.BarColumn(), progress.TaskProgressColumn(), progress.TextColumn("{task.description}"))
        self._bar = progress.Progress(*columns, console=self._console, transient=True, refresh_per_second=4)
        self._task: progress.TaskID | None = None
        self._history: deque[tuple[float, int]] = deque()
        self._printed = time.monotonic()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if self._task is not None:
            self._bar.stop()

    def say(self, message: str) -> None:
        self._console.print(redact(message))

    def update(self, done: int, total: int) -> dict[str, Any]:
        """Show that `done` of about `total` frames are tracked. Returns the same as data."""
        now = time.monotonic()
        self._history.append((now, done))
        while now - self._history[0][0] > _RATE_SECONDS or (len(self._history) > 1 and not self._history[1][1]):
            self._history.popleft()
        then, before = self._history[0]
        rate = max(done - before, 0) / (now - then) if now > then else 0.0
        left = (total - done) / rate if rate else None
        text = f"{done:,} of {total:,} frames, {rate:,.0f} frames/s"
        text += "" if left is None else f", {timedelta(seconds=round(left))} left"
        text += f", {self.failed:,} failed" if self.failed else ""
        if self._console.is_terminal:
            if self._task is None:
                self._task = self._bar.add_task("")
                self._bar.start()
            self._bar.update(self._task, completed=done, total=total, description=text)
        elif now - self._printed >= _LINE_SECONDS:
            self._printed = now
            self.say(text)
        return {"frames_done": done, "frames_total": total, "frames_per_second": rate, "seconds_left": left}
