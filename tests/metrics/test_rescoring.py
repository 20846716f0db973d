import numpy as np
import pytest

from tests.exchange.folders import near, path_of
from trackfleet.errors import UsageError
from trackfleet.io.clips import Truth
from trackfleet.io.ledger import read_records
from trackfleet.io.output import Output
from trackfleet.io.storage import Storage
from trackfleet.jobs import recording
from trackfleet.jobs.publishing import publishing
from trackfleet.jobs.recording import Recorder, RunKey
from trackfleet.jobs.rescoring import rescore
from trackfleet.metrics.rules import RULES


@pytest.fixture
def recorded(tmp_path, monkeypatch):
    """Records the same runs under any rules, interleaved over several parts, and gives their metrics and parts."""
    monkeypatch.setattr(recording, "PART_ROWS", 50)
    truth = Truth(path_of(40), np.arange(40) % 7 == 6)
    boxes, confidence = near(truth.boxes), np.random.default_rng(2).random(40)
    truth.boxes[[4, 33]], truth.boxes[[9, 36]], boxes[[12, 13]], confidence[5] = np.nan, 0, np.nan, np.nan
    runs = {
        RunKey("whole", "t", "ope", "ope"): (truth, 40, (80, 60)),
        RunKey("stopped", "t", "ope", "ope"): (truth, 20, (80, 60)),
        RunKey("no truth", "t", "ope", "ope"): (None, 40, (80, 60)),
        RunKey("whole", "no frame size", "ope", "ope"): (truth, 40, None),
        RunKey("whole", "t", "sre", "sre-scale-1.2"): (truth, 30, (80, 60)),
    }

    def record(rules):
        output = Output(str(tmp_path / rules), Storage())
        with publishing(output) as publisher:
            recorder = Recorder(output, publisher.next_commit(), RULES[rules])
            trajectories = {key: recorder.start(key, 100, run[0]) for key, run in runs.items()}
            for start in range(0, 40, 10):
                for key, (_, frames, size) in runs.items():
                    if start < frames:
                        trajectories[key].add_boxes(boxes[start : start + 10], confidence[start : start + 10])
                    if start + 10 == frames:
                        trajectories[key].finish("f", "end" if frames == 40 else "lost", 1.0, "cpu", size)
            recorder.commit()
        (commit,) = read_records(output)
        return commit.rows, [output.read_table(part) for part in commit.parts]

    return record


@pytest.mark.parametrize("rules", RULES)
def test_rescoring_equals_a_fresh_run(recorded, rules):
    metrics, parts = recorded("otb" if rules == "long-term" else "long-term")
    fresh, _ = recorded(rules)
    assert len(parts) > 1
    np.testing.assert_equal(rescore(metrics, parts, RULES[rules]).to_pydict(), fresh.to_pydict())
    np.testing.assert_equal(rescore(metrics[1:3], reversed(parts), RULES[rules]).to_pydict(), fresh[1:3].to_pydict())
    np.testing.assert_equal(rescore(metrics[:0], parts, RULES[rules]).to_pydict(), fresh[:0].to_pydict())


def test_a_missing_part_is_an_error_and_not_a_lower_score(recorded):
    metrics, parts = recorded("default")
    with pytest.raises(UsageError, match="incomplete"):
        rescore(metrics, parts[1:], RULES["otb"])
