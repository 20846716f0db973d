"""The commands that track, or prepare for it."""

from pathlib import Path
from typing import Annotated, Any, Literal

from typer import Exit, Option

from trackfleet.cli import options


def demo(
    out: Annotated[Path, Option(metavar="DIR", help="Where the clips and results go.")] = Path("trackfleet-demo"),
    trackers: options.Trackers = None,
    cpus: options.Cpus = None,
    json: options.Json = False,
) -> None:
    """Generate a few clips and run the real job on them.

    \b
    Examples:
      trackfleet demo
      trackfleet demo --out /tmp/demo -t fleet -t kcf
    """
    from trackfleet.io.synthetic import write_demo_clips

    _run(str(write_demo_clips(out / "clips")), str(out / "results"), trackers, json, {"cpus": cpus})


def run(
    source: options.Source,
    out: options.Out,
    trackers: options.Trackers = None,
    address: options.Address = None,
    cpus: options.Cpus = None,
    device: Annotated[
        Literal["auto", "cpu", "cuda"], Option(help="Where deep trackers run. cuda waits for a GPU worker.")
    ] = "auto",
    protocol: Annotated[Literal["ope", "tre", "sre"], Option(help="One pass, or OTB's 20 or 12 starts.")] = "ope",
    rules: options.Rules = None,
    redo: Annotated[list[str] | None, Option(metavar="LABEL", help="Compute this tracker's results again.")] = None,
    column: options.Columns = None,
    subset: options.Subset = None,
    clips: options.Clips = None,
    attributes: options.Attributes = None,
    stop_after_lost: Annotated[
        float | None, Option(metavar="SECONDS", help="End a target that has been lost for this long.")
    ] = None,
    max_duration: Annotated[float | None, Option(metavar="SECONDS", help="End every target after this long.")] = None,
    image_fps: Annotated[
        float | None, Option(metavar="N", help="The frame rate of image folders, for those two limits.  [default: 30]")
    ] = None,
    stall_timeout: Annotated[
        float | None, Option(metavar="SECONDS", help="A frame that takes longer is a hang.  [default: 300]")
    ] = None,
    worker_wait: Annotated[
        float | None, Option(metavar="SECONDS", help="How long a cluster has to provide workers.  [default: 900]")
    ] = None,
    tasks_per_gpu: Annotated[int | None, Option(metavar="N", help="Tasks that share a GPU.  [default: 4]")] = None,
    input_profile: options.InputProfile = None,
    input_endpoint: options.InputEndpoint = None,
    output_profile: options.Profile = None,
    output_endpoint: options.Endpoint = None,
    quiet: Annotated[bool, Option("--quiet", help="Show no progress.")] = False,
    json: options.Json = False,
) -> None:
    """Track every clip of SOURCE, score it, and write Parquet. Run it again to do only what is missing.

    \b
    Examples:
      trackfleet run clips.csv --out results
      trackfleet run s3://data/OTB --subset 2013 --out s3://results/otb -t fleet -t fs-emkcf --address auto
      trackfleet run detections.csv --column start_time=timestamp --stop-after-lost 5 --out results
      trackfleet run clips.csv --out sweep -t 'kcf:padding=[1.5,2,2.5]'
    """
    keywords = dict(locals(), columns=options.column_mapping(column))
    for name in ("source", "out", "trackers", "json", "column"):
        del keywords[name]
    _run(source, out, trackers, json, keywords)


def check(
    source: options.Source,
    column: options.Columns = None,
    subset: options.Subset = None,
    clips: options.Clips = None,
    attributes: options.Attributes = None,
    input_profile: options.InputProfile = None,
    input_endpoint: options.InputEndpoint = None,
    json: options.Json = False,
) -> None:
    """List every problem that can be found without tracking, and the work ahead.

    \b
    Examples:
      trackfleet check clips.csv
      trackfleet check s3://data/LaSOT --subset test --json
    """
    from trackfleet.cli import display
    from trackfleet.io.collection import read_collection
    from trackfleet.io.storage import Storage
    from trackfleet.jobs.check import check

    storage, columns = Storage(input_profile, input_endpoint), options.column_mapping(column)
    collection = read_collection(
        source, storage, columns=columns, subset=subset, names=clips or (), attributes=attributes or ()
    )
    with display.counting("Checking", len(collection.clips)) as advance:
        findings = check(collection, storage, advance)
    display.as_json(findings.as_dict()) if json else display.findings(findings)
    raise Exit(bool(findings.problems))


def trackers(json: options.Json = False) -> None:
    """List the trackers, with their settings and defaults.

    \b
    Examples:
      trackfleet trackers
      trackfleet trackers --json
    """
    from trackfleet.cli import display
    from trackfleet.tracker.spec import catalogue

    (display.as_json if json else display.catalogue)(catalogue())


def _run(source: str, out: str, trackers: list[str] | None, json: bool, keywords: dict[str, Any]) -> None:
    from trackfleet.cli import display
    from trackfleet.io.output import Output
    from trackfleet.io.storage import Storage, absolute
    from trackfleet.jobs import driver
    from trackfleet.tracker.registry import DEFAULT_TRACKER
    from trackfleet.tracker.spec import parse_specs

    texts = trackers or [DEFAULT_TRACKER]
    labels = [spec.label for spec in parse_specs(texts)]
    summary = driver.run(source, out, texts, **{key: value for key, value in keywords.items() if value is not None})
    output = Output(absolute(out), Storage(keywords.get("output_profile"), keywords.get("output_endpoint")))
    raise Exit(display.outcome(summary, labels, output, json))


COMMANDS = (demo, run, check, trackers)
