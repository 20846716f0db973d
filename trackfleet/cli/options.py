"""The arguments that several commands share."""

from typing import Annotated

from typer import Argument, Option

from trackfleet.errors import UsageError

Source = Annotated[str, Argument(metavar="SOURCE", help="A manifest or a dataset's folder, as a path or URL.")]
Url = Annotated[str, Argument(metavar="URL", help="The output folder of a run.")]
Out = Annotated[str, Option(metavar="URL", help="The output folder, as a path or URL.")]
Json = Annotated[bool, Option("--json", help="Print JSON instead of a table.")]
Trackers = Annotated[
    list[str] | None,
    Option(
        "--tracker",
        "-t",
        metavar="NAME[:key=value,...]",
        help="A tracker, or package.module:Class. key=[a,b] sweeps. May be repeated.  [default: fleet]",
    ),
]
Rules = Annotated[str | None, Option(metavar="NAME", help="Scoring rules, such as otb, lasot, got10k or long-term.")]
Address = Annotated[
    str | None,
    Option(metavar="HOST:PORT", help="A Ray cluster, or 'auto'.  [default: RAY_ADDRESS, else a private one]"),
]
Cpus = Annotated[int | None, Option(min=1, metavar="N", help="The most CPUs to use.  [default: all]")]
Columns = Annotated[
    list[str] | None,
    Option("--column", metavar="OURS=YOURS", help="Read a manifest's column under another name. May be repeated."),
]
Subset = Annotated[str | None, Option(metavar="NAME", help="A dataset's subset or split, such as 2013 or test.")]
Clips = Annotated[list[str] | None, Option("--clip", metavar="NAME", help="Only this clip. May be repeated.")]
Attributes = Annotated[
    list[str] | None, Option("--attribute", metavar="TAG", help="Only clips with this attribute. May be repeated.")
]
Profile = Annotated[str | None, Option(metavar="NAME", help="The AWS profile for the output folder.")]
Endpoint = Annotated[str | None, Option(metavar="URL", help="The S3 endpoint for the output folder.")]
InputProfile = Annotated[str | None, Option(metavar="NAME", help="The AWS profile for the input.")]
InputEndpoint = Annotated[str | None, Option(metavar="URL", help="The S3 endpoint for the input.")]


def column_mapping(assignments: list[str] | None) -> dict[str, str]:
    mapping = {}
    for assignment in assignments or ():
        ours, equals, yours = assignment.partition("=")
        if not equals:
            raise UsageError(f"--column {assignment}: write it as OURS=YOURS, for example start_time=timestamp")
        mapping[ours] = yours
    return mapping
