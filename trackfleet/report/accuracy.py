"""The tables and plots of a ranking."""

from collections.abc import Iterator, Mapping, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from trackfleet.metrics.aggregate import MeanCurve, combine, long_term_curve, mean_curves
from trackfleet.metrics.rules import SCORE_TITLES
from trackfleet.metrics.scoring import CURVES
from trackfleet.report.blocks import Cell, Chart, Column, Figure, Kind, Name, Table
from trackfleet.report.charts import MOST_DRAWN, STYLES, Curve, Speed, curve_chart, speed_chart
from trackfleet.report.comparison import Entry
from trackfleet.report.ranking import Ranking, Standing
from trackfleet.report.text import counted
from trackfleet.report.timelines import MOST_CLIPS, Wanted, timelines

Names = Mapping[Entry, Name]

_MOST_ATTRIBUTES = _MOST_PAIRED = 100
_PLOTS = (
    ("success", "success_auc", "Success", "Overlap threshold", "Success rate"),
    ("precision", "precision", "Precision", "Location error threshold (pixels)", "Precision"),
    ("normalized-precision", "normalized_precision", "Normalised precision", "Normalised error threshold", "Precision"),
)


def accuracy_blocks(ranking: Ranking, names: Names) -> Iterator[Table | Figure]:
    yield _ranking_table(ranking, names)
    yield _plots(ranking, names)
    if len(ranking.standings) > 1:
        yield _differences(ranking, names)
    yield from _attributes(ranking, names)
    yield from _clips(ranking, names)


def _score_title(ranking: Ranking) -> str:
    return SCORE_TITLES[ranking.comparison.rules.headline]


def _ranking_table(ranking: Ranking, names: Names) -> Table:
    _, *others = ranking.comparison.rules.scores
    best = ranking.standings[0]
    columns = [
        Column("Rank", "count"),
        Column("Tracker", "name"),
        Column(_score_title(ranking), "bar"),
        Column("Difference from the best", "difference"),
        *(Column(SCORE_TITLES[name], "interval") for name in others),
        Column("Frames/s", "speed"),
        Column("Clips finished", "count"),
    ]
    rows: list[Sequence[Cell]] = [
        [
            standing.rank,
            names[standing.entry],
            ranking.headline(standing),
            None if standing is best else ranking.difference(standing, best),
            *(standing.scores[name] for name in others),
            standing.fps,
            standing.finished,
        ]
        for standing in ranking.standings
    ]
    caption = f"Scores on the {counted(ranking.common_clips, 'clip')} that every ranked tracker finished. "
    if ranking.common_clips == 1:
        caption += "One clip gives no interval."
    else:
        caption += "Small figures are 95% bootstrap intervals over clips."
        caption += " A difference is in bold where its paired interval leaves out zero." * (len(rows) > 1)
    return Table("ranking", "Ranking", columns, rows, len(rows), caption, page_rows=200)


def _plots(ranking: Ranking, names: Names) -> Figure:
    comparison, rules = ranking.comparison, ranking.comparison.rules
    drawn = [
        (standing, names[standing.entry], _mean_curves(ranking, standing))
        for standing in ranking.standings[:MOST_DRAWN]
    ]
    everything = np.ones(ranking.common_clips)
    charts = list(_long_term_plot(ranking, names)) if rules.long_term else []
    for column, (name, score, title, x_label, y_label) in zip(CURVES, _PLOTS, strict=True):
        if score != "normalized_precision" or score in rules.scores:
            score = "average_overlap" if name == "success" and "average_overlap" in rules.scores else score
            curves = [
                Curve(label, *means[column], float(combine(standing.clips, score, everything)))
                for standing, label, means in drawn
            ]
            charts.append(
                curve_chart(name, f"{title} plots of {comparison.protocol.upper()}", x_label, y_label, curves)
            )
    speeds = [Speed(name, each.rank, each.fps, ranking.headline(each)) for each, name, _ in drawn if each.fps]
    if speeds:
        charts.append(speed_chart("Accuracy against speed", _score_title(ranking), speeds))

    success = "the average overlap" if "average_overlap" in rules.scores else "the area under the curve"
    precision = "the area" if rules.precision.score == "area" else f"the value at {rules.precision.score} pixels"
    caption = f"Legends give {success} for success and {precision} for precision."
    if len(drawn) > len(STYLES):
        caption += f" The best {len(STYLES)} trackers are named, and the next {len(drawn) - len(STYLES)} are grey."
    if speeds:
        caption += " Speed counts the time in the tracker only, without decoding."
    timed = [standing.entry for standing, _, _ in drawn if standing.fps]
    if len({entry.results.url for entry in timed}) > 1 or any(entry.is_imported for entry in timed):
        caption += " Speeds from different runs or imports compare only if the machines were alike."
    if len(speeds) < len(drawn):
        caption += " Results imported without times have no speed."
    return Figure("Plots", charts, caption)


def _mean_curves(ranking: Ranking, standing: Standing) -> Mapping[str, MeanCurve]:
    metrics = standing.entry.results.metrics
    rows = standing.entry.rows.select(["clip", "tracker", "protocol", "run", "rules"])
    rows = rows.append_column("scored_frames", pc.if_else(standing.counted, standing.entry.rows["scored_frames"], 0))
    curves = metrics.select(CURVES)
    if len(rows) < len(metrics):
        curves = curves.filter(pc.equal(metrics["tracker"], standing.entry.tracker))
    for name in CURVES:
        rows = rows.append_column(name, curves[name])
    return mean_curves(rows, ranking.comparison.rules)


def _long_term_plot(ranking: Ranking, names: Names) -> Iterator[Chart]:
    curves = []
    for standing in ranking.standings[:MOST_DRAWN]:
        if curve := long_term_curve(standing.entry.rows.filter(standing.counted), ranking.comparison.rules):
            curves.append(Curve(names[standing.entry], curve.recall, curve.precision, ranking.headline(standing).value))
    yield curve_chart("long-term", "Long-term precision and recall [F]", "Recall", "Precision", curves)


def _differences(ranking: Ranking, names: Names) -> Table:
    standings = ranking.standings[:_MOST_PAIRED]
    rows = (
        [row.rank, names[row.entry], *(None if row is other else ranking.difference(row, other) for other in standings)]
        for row in standings
    )
    columns = [Column("Rank", "count"), Column("Tracker", "name"), *_tracker_columns(standings, "difference")]
    caption = (
        f"{_score_title(ranking)} of the row minus that of the column, with its paired 95% interval. A coloured cell's "
        "interval leaves out zero. Between equally good trackers, about one cell in twenty is coloured by chance."
    )
    shown = len(STYLES)
    return Table("differences", "Paired differences", columns, rows, len(standings), caption, False, shown, shown + 2)


def _tracker_columns(standings: Sequence[Standing], kind: Kind) -> list[Column]:
    """Where labels are too long to head a column of the page, ranks stand for them."""
    long = any(len(standing.entry.label) > 18 for standing in standings) and len(standings) > 3
    return [Column(each.entry.label, kind, f"#{each.rank}" if long else "") for each in standings]


def _attributes(ranking: Ranking, names: Names) -> Iterator[Table]:
    comparison = ranking.comparison
    lists = comparison.clips["attributes"].take(comparison.positions(ranking.standings[0].clips)).combine_chunks()
    tags = pc.list_flatten(lists).dictionary_encode()
    codes, owners = tags.indices.to_numpy(), pc.list_parent_indices(lists).to_numpy()
    tally = pa.table({"tag": tags.dictionary, "uses": np.bincount(codes)})
    commonest = pc.sort_indices(tally, [("uses", "descending"), ("tag", "ascending")]).to_numpy()[:_MOST_ATTRIBUTES]
    members = [np.unique(owners[codes == code]) for code in commonest]
    if not members:
        return
    rules, scores = comparison.rules, np.empty((len(ranking.standings), len(members)))
    for row, standing in zip(scores, ranking.standings, strict=True):
        needed = standing.clips.select(["weight", *rules.scores])
        row[:] = [combine(needed.take(clips), rules.headline, np.ones(len(clips))) for clips in members]
    columns = [Column("Tracker", "name")]
    for code, clips, best in zip(commonest, members, scores.max(axis=0), strict=True):
        heading = f"{tags.dictionary[code].as_py()} ({len(clips):,})"
        columns.append(Column(heading, "shaded", best=best if len(scores) > 1 else None))
    rows: list[list[Cell]] = [
        [names[each.entry], *row] for each, row in zip(ranking.standings, scores.tolist(), strict=True)
    ]
    caption = f"{_score_title(ranking)} on the clips that have each attribute; their number is in brackets."
    if len(tally) > len(members):
        caption += f" These are the {len(members)} commonest of {len(tally):,} attributes."
    yield Table("attributes", "Attributes", columns, rows, len(ranking.standings), caption, page_rows=40)


def _clips(ranking: Ranking, names: Names) -> Iterator[Table | Figure]:
    standings, title = ranking.standings, _score_title(ranking)
    scores = np.column_stack([standing.clips[ranking.comparison.rules.headline].to_numpy() for standing in standings])
    means = scores.mean(axis=1)
    order, clips = np.argsort(means, kind="stable"), standings[0].clips["clip"].combine_chunks()
    wanted = [
        Wanted(clips[row].as_py(), [(each.entry, score) for each, score in zip(standings, scores[row], strict=True)])
        for row in order[:MOST_CLIPS]
    ]
    caption = (
        f"The clips with the lowest mean {title[0].lower()}{title[1:]}. Each strip is a tracker's overlap with the "
        "truth from 0 to 1, under its score on the clip. Gaps are frames without a visible target."
    )
    yield from timelines("Worst clips", "worst", caption, "iou", wanted, names)
    columns = [Column("Clip", "name"), Column("Mean", "score"), *_tracker_columns(standings, "shaded")]
    rows = ([clips[row].as_py(), float(means[row]), *scores[row].tolist()] for row in order)
    yield Table("clips", "Scores by clip", columns, rows, len(order), f"{title}, the hardest clip first.", folded=True)
