"""The commands that work on an output folder."""

from typing import Annotated

from typer import Argument, Exit, Option

from trackfleet.cli import options


def status(
    url: options.Url,
    output_profile: options.Profile = None,
    output_endpoint: options.Endpoint = None,
    json: options.Json = False,
) -> None:
    """Show how far a run has come, during it or after.

    \b
    Examples:
      trackfleet status results
      trackfleet status s3://results/archive --json
    """
    from trackfleet.cli import display
    from trackfleet.io.output import Output
    from trackfleet.io.storage import Storage, absolute
    from trackfleet.jobs.status import status

    found = status(Output(absolute(url), Storage(output_profile, output_endpoint)))
    (display.as_json if json else display.status)(found)


def report(
    urls: Annotated[list[str], Argument(metavar="URL...", help="Output folders. Several merge into one comparison.")],
    out: Annotated[str | None, Option(metavar="URL", help="The report's folder.  [default: the first URL]")] = None,
    rules: options.Rules = None,
    protocol: Annotated[str | None, Option(metavar="ope|tre|sre", help="[default: that of the last run]")] = None,
    address: options.Address = None,
    output_profile: options.Profile = None,
    output_endpoint: options.Endpoint = None,
    json: options.Json = False,
) -> None:
    """Rank the trackers, and write report.html with its plots and tables. --rules rescores without tracking.

    \b
    Examples:
      trackfleet report results
      trackfleet report ours theirs --out comparison
      trackfleet report results --rules lasot
    """
    from trackfleet.cli import display
    from trackfleet.io.storage import Storage
    from trackfleet.jobs.reporting import write_reports
    from trackfleet.report.ranking import rankings

    runs, page = write_reports(urls, out, rules, Storage(output_profile, output_endpoint), address, protocol)
    (display.as_json if json else display.rankings)(rankings(runs))
    display.say(f"Report: {page}")


def render(
    url: options.Url,
    clip: Annotated[str, Argument(metavar="CLIP", help="The clip's name.")],
    out: Annotated[str, Option(metavar="FILE", help="The MP4 to write, as a path or URL.")],
    trackers: Annotated[
        list[str] | None, Option("--tracker", "-t", metavar="LABEL", help="Only this tracker. May be repeated.")
    ] = None,
    input_profile: options.InputProfile = None,
    input_endpoint: options.InputEndpoint = None,
    output_profile: options.Profile = None,
    output_endpoint: options.Endpoint = None,
) -> None:
    """Draw each tracker's box, its status and the truth on a clip.

    \b
    Examples:
      trackfleet render results occlusion --out occlusion.mp4
      trackfleet render results --out clip.mp4 -t fleet -- -3Tx
    """
    from trackfleet.cli import display
    from trackfleet.io.results import Results
    from trackfleet.io.storage import Storage
    from trackfleet.report.render import render

    source, target = Storage(input_profile, input_endpoint), Storage(output_profile, output_endpoint)
    render(Results.open(url, target), clip, out, trackers=trackers, input_storage=source, output_storage=target)
    display.say(f"Video: {out}")


def import_(
    results: Annotated[str, Argument(metavar="RESULTS", help="A folder or zip of text files or OTB .mat files.")],
    truth: Annotated[str, Option(metavar="SOURCE", help="A manifest, a dataset, or a folder of box files.")],
    name: Annotated[str, Option(metavar="LABEL", help="What to call the tracker.")],
    out: options.Out,
    rules: options.Rules = None,
    subset: options.Subset = None,
    columns: options.Columns = None,
    input_profile: options.InputProfile = None,
    input_endpoint: options.InputEndpoint = None,
    output_profile: options.Profile = None,
    output_endpoint: options.Endpoint = None,
    json: options.Json = False,
) -> None:
    """Score another tracker's results, so that they rank beside ours.

    \b
    Examples:
      trackfleet import downloads/CCOT --truth OTB100 --name C-COT --out results
    """
    from trackfleet.cli import display
    from trackfleet.io.output import Output
    from trackfleet.io.storage import Storage, absolute
    from trackfleet.jobs.importing import import_results

    source, target = Storage(input_profile, input_endpoint), Storage(output_profile, output_endpoint)
    summary = import_results(
        results,
        truth,
        name,
        out,
        rules=rules,
        subset=subset,
        columns=options.column_mapping(columns),
        input_storage=source,
        output_storage=target,
    )
    display.say(*summary.pop("notes"))
    raise Exit(display.outcome(summary, [name], Output(absolute(out), target), json))


def export(
    url: options.Url,
    format: Annotated[
        str, Option("--format", metavar="FORMAT", help="text, pysot, pytracking, got10k-text, got10k or trackingnet.")
    ],
    out: Annotated[str, Option(metavar="PATH", help="The folder or zip to write.")],
    tracker: Annotated[
        str | None, Option("--tracker", "-t", metavar="LABEL", help="Which tracker, where there are several.")
    ] = None,
    output_profile: options.Profile = None,
    output_endpoint: options.Endpoint = None,
) -> None:
    """Write results as other toolkits and evaluation servers read them.

    \b
    Examples:
      trackfleet export results --format text --out results-as-text
      trackfleet export results --format got10k -t fleet --out submission.zip
    """
    from trackfleet.cli import display
    from trackfleet.io.storage import Storage
    from trackfleet.jobs.exporting import export_results

    done = export_results(url, format, out, tracker=tracker, storage=Storage(output_profile, output_endpoint))
    display.say(*done.notes, f"Exported {done.clips:,} clips of {done.tracker} to {done.url}")


COMMANDS = (status, report, render, import_, export)
