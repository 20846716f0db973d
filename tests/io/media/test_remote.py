import asyncio
import hmac

import numpy as np
import pytest
from PIL import Image

from tests.io.media.painted import encode, numbers, paint, read, saved
from tests.s3_server import HAS_MINIO
from trackfleet.errors import InputError, JobStoppedError
from trackfleet.io import bulk, remote_file, storage
from trackfleet.io.media.source import open_source, stamp
from trackfleet.io.storage import Storage


def upload(folder, count):
    for number in range(count):
        Storage().write(f"{folder}/{number}.jpg", saved(paint(number)))
    return folder


@pytest.fixture
def ordinary_reads(monkeypatch):
    """The arguments of every read that goes through botocore and is waited for."""
    calls, original = [], Storage.read
    monkeypatch.setattr(Storage, "read", lambda self, *request: calls.append(request) or original(self, *request))
    return calls


@pytest.mark.parametrize("name", ["plain", "café [1] a+b & 100%.v2"])
def test_a_folder_is_listed_and_fetched_without_botocore(s3, s3_server, name, ordinary_reads):
    folder = upload(f"{s3}/{name}", 20)
    Storage().write(f"{folder}/more notes/a.txt", b"stray")
    assert numbers(read(folder)) == list(range(20))
    assert not ordinary_reads
    listing = bulk.list_s3(Storage()._filesystem(folder), folder)
    assert {storage._remote_entry(item) for item in listing} == set(
        map(storage._remote_entry, s3_server.fs.ls(folder, detail=True))
    )


def test_a_listing_of_several_pages(s3, s3_server):
    s3_server.fs.pipe({f"{s3}/long/{number}.jpg": b"x" for number in range(1005)}, batch_size=16)
    assert len(bulk.list_s3(Storage()._filesystem(s3), f"{s3}/long")) == 1005
    assert stamp(f"{s3}/long", Storage()).frames == 1005


@pytest.mark.parametrize(("size", "ahead"), [(1000, bulk.WINDOW), (bulk.WINDOW_BYTES // 4, 4), (1 << 30, 1)])
def test_fetching_ahead_is_concurrent_and_bounded(s3, monkeypatch, size, ahead):
    started, all_started = [], asyncio.Event()

    async def fetch(_, url):
        started.append(url)
        if len(started) == ahead:
            all_started.set()
        await asyncio.wait_for(all_started.wait(), 60)
        return url

    monkeypatch.setattr(bulk, "_fetch", fetch)
    files = [(number, size) for number in range(300)]
    for number, content in enumerate(bulk.fetch_ahead(Storage()._filesystem(s3), files)):
        assert content == number
        assert len(started) <= number + ahead


def test_a_frame_that_vanishes_is_a_named_failure(s3):
    with open_source(upload(f"{s3}/clip", 12), Storage()) as source:
        Storage().delete(f"{s3}/clip/7.jpg")
        with pytest.raises(InputError, match=r"7\.jpg does not exist"):
            list(source.frames())


@pytest.mark.skipif(not HAS_MINIO, reason="moto does not check signatures")
def test_a_store_that_refuses_our_signature_is_read_through_botocore(s3, monkeypatch):
    monkeypatch.setattr(bulk, "_signer", lambda secret, scope: hmac.new(b"wrong", digestmod="sha256"))
    assert numbers(read(upload(f"{s3}/clip", 12))) == list(range(12))


def test_exif_orientation_is_the_same_as_on_disk(s3, tmp_path):
    exif = Image.Exif()
    exif[0x0112] = 6
    for folder in (f"{s3}/clip", str(tmp_path)):
        Storage().write(f"{folder}/1.jpg", saved(paint(5), exif=exif))
    remote, local = read(f"{s3}/clip")[0].frame, read(tmp_path)[0].frame
    assert remote.shape == (128, 64, 3)
    assert np.array_equal(remote, local)


@pytest.mark.parametrize("name", ["clip.mp4", "no suffix"])
def test_a_short_range_of_a_video_fetches_only_its_part(s3, tmp_path, monkeypatch, name):
    data = encode(tmp_path / "clip.mp4", (paint(number, grain=100) for number in range(2000))).read_bytes()
    Storage().write(f"{s3}/{name}", data)
    monkeypatch.setattr(remote_file, "BLOCK_BYTES", 1 << 15)
    blocks, span = set(), remote_file.RemoteFile._range
    monkeypatch.setattr(remote_file.RemoteFile, "_range", lambda self, block: blocks.add(block) or span(self, block))
    assert numbers(read(f"{s3}/{name}", 1500, 1510)) == list(range(1500, 1511))
    assert len(blocks) << 15 < len(data) / 4
    assert numbers(read(f"{s3}/{name}")) == list(range(2000))


@pytest.mark.parametrize("name", ["gone", "gone.mp4"])
def test_a_missing_source(s3, name):
    with pytest.raises(InputError, match="does not exist"):
        open_source(f"{s3}/{name}", Storage())


@pytest.mark.skipif(not HAS_MINIO, reason="a frozen moto is noticed only after a long time-out")
def test_a_store_that_goes_away_stops_the_job_and_fails_no_clip(s3, s3_server, tmp_path, monkeypatch):
    monkeypatch.setattr(remote_file, "BLOCK_BYTES", 1 << 15)
    video = encode(tmp_path / "clip.mkv", (paint(number, grain=100) for number in range(400)))
    Storage().write(f"{s3}/clip.mkv", video.read_bytes())
    sources = [open_source(url, Storage(patience=0)) for url in (upload(f"{s3}/clip", 3), f"{s3}/clip.mkv")]
    with s3_server.down():
        for source in sources:
            with source, pytest.raises(JobStoppedError, match="out of reach"):
                list(source.frames())


def test_other_file_systems(tmp_path):
    folder = upload(f"memory://{tmp_path.name}/clip", 5)
    Storage().write(f"{folder}.mp4", encode(tmp_path / "clip.mp4", 5).read_bytes())
    assert numbers(read(folder)) == numbers(read(f"{folder}.mp4")) == list(range(5))
