"""summary.json, computed from the metrics table alone."""

from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from trackfleet.io.results import Results
from trackfleet.io.tables import concatenate, frames_per_second
from trackfleet.jobs.recording import METRICS
from trackfleet.metrics.aggregate import aggregate, columns_needed
from trackfleet.metrics.rules import Rules, rules_named

MOST_ATTRIBUTES = 100


def summarise(results: Results) -> dict[str, Any]:
    rules = rules_named(results.rules)
    trackers = {}
    names = list(dict.fromkeys(["clip", "tracker", "frames", "seconds", "success_auc", *columns_needed(rules)]))
    all_metrics = concatenate([results.metrics], METRICS).select(names)
    for label in results.manifest["trackers"]:
        metrics = all_metrics.filter(pc.field("tracker") == label)
        failed = len(results.failures.filter(pc.field("tracker") == label))
        if len(metrics) or failed:
            trackers[label] = _tracker_summary(metrics, rules, results.targets) | {"failed": failed}
    return {
        "dataset": results.manifest["dataset"],
        "protocol": results.protocol,
        "rules": rules.name,
        "clips": len(results.targets),
        "trackers": trackers,
    }


def _tracker_summary(metrics: pa.Table, rules: Rules, targets: pa.Table) -> dict[str, Any]:
    return {
        **aggregate(metrics, rules),
        "fps": frames_per_second(metrics),
        "frames": pc.sum(metrics["frames"]).as_py() or 0,
        "clips": pc.count_distinct(metrics["clip"]).as_py(),
        "scored_clips": pc.count_distinct(metrics["clip"].filter(pc.is_valid(metrics["success_auc"]))).as_py(),
        "attributes": _by_attribute(metrics, rules, targets),
    }


def _by_attribute(metrics: pa.Table, rules: Rules, targets: pa.Table) -> dict[str, Any]:
    tags = targets["attributes"].combine_chunks()
    pairs = pa.table({"tag": pc.list_flatten(tags), "clip": targets["clip"].take(pc.list_parent_indices(tags))})
    groups = pairs.group_by("tag").aggregate([("clip", "list"), ("clip", "count")])
    commonest = groups.sort_by([("clip_count", "descending"), ("tag", "ascending")]).slice(0, MOST_ATTRIBUTES)
    scores = {}
    for tag, clips in zip(commonest["tag"].to_pylist(), commonest["clip_list"], strict=True):
        rows = metrics.filter(pc.and_(pc.is_in(metrics["clip"], clips.values), pc.is_valid(metrics["success_auc"])))
        if len(rows):
            scores[tag] = {**aggregate(rows, rules), "clips": pc.count_distinct(rows["clip"]).as_py()}
    return scores
