from collections import Counter

from hypothesis import given
from hypothesis import strategies as st

from trackfleet.cluster.capacity import Capacity, Needs
from trackfleet.io.clips import Clip
from trackfleet.jobs.planning import SHARD_SECONDS, Extent, Packer, Pending, plan_passes, split
from trackfleet.jobs.work import Assignment, Job, Limits
from trackfleet.tracker.spec import TrackerSpec

TRACKERS = {label: Assignment(TrackerSpec(label, label, {}, {}, False, 0.001), "", False, 1) for label in "ab"}
JOB = Job(None, None, TRACKERS, "ope", "default", Limits())


def shards(ranges, slots, batch_size=1):
    """`ranges` holds each clip's source, first frame and length."""
    clips = [Clip(str(n), str(at), first_frame=a, last_frame=a + k - 1) for n, (at, a, k) in enumerate(ranges)]
    extents = {clip.source: Extent(10**6, 30, 0.002) for clip in clips}
    packer = Packer(plan_passes([Pending(c, "", "ab") for c in clips], extents, TRACKERS, JOB, slots), batch_size)
    return [packer.take(slots) for _ in iter(packer.__bool__, False)]


def units(some):
    return Counter((unit.clip.name, unit.tracker) for shard in some for members in shard for unit in members)


def seconds(shard):
    return sum(unit.seconds for members in shard for unit in members)


ranges = st.lists(st.tuples(st.integers(0, 3), st.integers(0, 5000), st.integers(1, 50_000)), min_size=1, max_size=30)


@given(ranges, st.integers(0, 64), st.sampled_from([1, 16]))
def test_every_unit_is_planned_once_and_survives_splitting(ranges, slots, batch_size):
    planned = shards(ranges, slots, batch_size)
    assert units(planned) == Counter((str(n), label) for n in range(len(ranges)) for label in "ab")
    for shard in planned:
        assert all(len({unit.clip.source for unit in members}) == 1 for members in shard)
        if units([shard]).total() > 1:
            pieces = split(shard, "0")
            assert units(pieces) == units([shard])
            assert len(pieces) > 1


def test_the_targets_and_trackers_of_a_source_share_one_decoding():
    assert [len(members) for shard in shards([(0, 0, 300), (0, 100, 300)], 2) for members in shard] == [4]


def test_the_longest_clip_starts_first_and_tiny_ones_travel_together():
    planned = shards([(n, 0, 10) for n in range(20_000)] + [("long", 0, 20_000)], 4)
    assert planned[0][0][0].clip.source == "long"
    assert len(planned) < 150
    assert max(map(seconds, planned[1:])) <= SHARD_SECONDS
    assert seconds(planned[-1]) < 1


def test_a_long_video_with_hundreds_of_targets_spreads_over_workers():
    planned = shards([(0, 100 * n, 3000) for n in range(300)], 16)
    assert len(planned) >= 16
    assert max(map(seconds, planned)) < sum(map(seconds, planned)) / 16


def test_a_batched_tracker_gets_enough_targets_to_refill_its_batch():
    assert units(shards([(n, 0, 30_000) for n in range(200)], 2, batch_size=16)[:1]).total() >= 31


def test_slots_are_counted_node_by_node():
    capacity = Capacity({"head": Needs(0, 0), "cpu": Needs(8, 0), "gpu": Needs(3, 1)})
    assert (capacity.slots(Needs()), capacity.slots(Needs(gpus=0.25)), capacity.slots(Needs(gpus=0.5))) == (11, 3, 2)
    assert capacity.whole_node(Needs()) == Needs(3, 0)
