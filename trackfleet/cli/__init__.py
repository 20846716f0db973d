"""The `trackfleet` command. Each command imports what it needs when it runs, so that help is instant."""

import errno
import functools
import signal
import sys
import traceback
from collections.abc import Callable
from typing import Annotated, Any

import typer

import trackfleet
from trackfleet.cli import results, tracking
from trackfleet.errors import JobStoppedError, TrackfleetError, describe
from trackfleet.redaction import redact

NOTHING_STARTED, STOPPED_EARLY = 2, 3

app = typer.Typer(
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
)


def _show_version(asked: bool) -> None:
    if asked:
        print(f"trackfleet {trackfleet.__version__}")
        raise typer.Exit


@app.callback()
def _options(
    _: Annotated[
        bool, typer.Option("--version", callback=_show_version, is_eager=True, help="Show the version.")
    ] = False,
) -> None:
    """Follow objects through large video collections.

    Exit status: 0 all done, 1 some clips failed, 2 nothing could start, 3 stopped early and resumable.

    \b
    Examples:
      trackfleet demo
      trackfleet run clips.csv --out results
    """


def _with_exit_status(command: Callable[..., None]) -> Callable[..., None]:
    @functools.wraps(command)
    def guarded(**arguments: Any) -> None:
        try:
            return command(**arguments)
        except KeyboardInterrupt:
            message, status = "interrupted. What was done is kept: run the same command to go on", STOPPED_EARLY
        except JobStoppedError as error:
            message, status = f"stopped: {error}. Run the same command to go on", STOPPED_EARLY
        except (BrokenPipeError, typer.Exit):
            raise
        except (TrackfleetError, OSError) as error:
            is_full = getattr(error, "errno", None) in (errno.ENOSPC, errno.EDQUOT)
            message, status = describe(error), STOPPED_EARLY if is_full else NOTHING_STARTED
        except Exception:  # Python's own status for this is 1, which would say that the job had finished.
            message, status = f"a fault in trackfleet itself:\n{traceback.format_exc()}", STOPPED_EARLY
        print(f"trackfleet: {redact(message)}", file=sys.stderr)
        raise typer.Exit(status)

    return guarded


for _command in (*tracking.COMMANDS, *results.COMMANDS):
    app.command(_command.__name__.rstrip("_"))(_with_exit_status(_command))


def main() -> None:
    for stop in (signal.SIGINT, signal.SIGTERM):
        signal.signal(stop, signal.default_int_handler)
    app(prog_name="trackfleet")
