import csv
import datetime
import io
import json

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.io.layouts import write
from trackfleet.errors import UsageError
from trackfleet.io import manifest, sheets
from trackfleet.io.collection import read_collection
from trackfleet.io.storage import Storage

CLEAN = (
    "clip,source,x,y,w,h,first_frame,attributes\n007,v/a.mp4,10.5,20,30,40,12,OCC FM\na/b,v/b.mp4,1100,2,3,4,1500,\n"
)


@pytest.fixture
def read(tmp_path):
    return lambda content, name="m.csv", **options: read_collection(
        str(write(tmp_path / name, content)), Storage(), **options
    )


def parquet(**columns):
    sink = io.BytesIO()
    pq.write_table(pa.table(columns), sink)
    return sink.getvalue()


SAVED = {
    "clean": CLEAN,
    "excel": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "old line ends": CLEAN.replace("\n", "\r"),
    "tabs": CLEAN.replace(",", "\t"),
    "padded": CLEAN.replace(",", " , "),
    "decimal commas": "sep=;\n" + CLEAN.replace(",", ";").replace("10.5", "10,5").replace("1500", "1.500"),
    "quoted commas": CLEAN.replace("10.5", '"10,5"'),
    "thousands": CLEAN.replace("1100", '"1,100"').replace("1500", '"1,500"'),
    "headings": CLEAN.replace("clip,source,x,y", "Clip, SOURCE ,X (px),Y").replace("first_frame", "First Frame"),
    "title": "Targets, by source\n,,,\n\n" + CLEAN,
    "empty rows": CLEAN.replace("FM\n", "FM\n\n,,,,,,,\n") + ",,,,,,,\n \n",
    "blank columns": CLEAN.replace("\n", ",,\n"),
    "two files joined": CLEAN.replace("FM\n", "FM\n" + CLEAN.splitlines(keepends=True)[0]),
    "float frames": CLEAN.replace(",12,", ",12.0,"),
    "windows paths": CLEAN.replace("v/", ".\\v\\"),
    "corners": "clip,source,x1,y1,x2,y2,first_frame,attributes\n007,v/a.mp4,10.5,20,40.5,60,12,OCC FM\n"
    "a/b,v/b.mp4,1100,2,1103,6,1500",
    "m.jsonl": '{"clip":"007","source":"v/a.mp4","x":10.5,"y":20,"w":30,"h":40,"first_frame":12.0,'
    '"attributes":["OCC","FM"]}\n\n{"source":"v/b.mp4","clip":"a/b","x":"1100","y":2,"w":3,"h":4,"first_frame":1500}',
    "m.parquet": parquet(
        clip=["007", "a/b"],
        source=pa.array(["v/a.mp4", "v/b.mp4"]).dictionary_encode(),
        x=pa.array([10.5, 1100], pa.float32()),
        y=[20, 2],
        w=[30, 3],
        h=[40, 4],
        first_frame=[12.0, 1500.0],
        last_frame=[float("nan")] * 2,
        attributes=[["OCC", "FM"], None],
    ),
}


@pytest.mark.parametrize("form", SAVED)
def test_every_way_of_saving_gives_the_same_clips(read, tmp_path, form):
    collection = read(SAVED[form], form if form.startswith("m.") else "m.csv")
    assert [(c.name, c.source, c.box, c.first_frame, c.attributes, c.problem) for c in collection.clips] == [
        ("007", f"{tmp_path}/v/a.mp4", (10.5, 20, 30, 40), 12, ("OCC", "FM"), None),
        ("a/b", f"{tmp_path}/v/b.mp4", (1100, 2, 3, 4), 1500, (), None),
    ]
    assert (collection.name, collection.rules, collection.notes, len(collection.columns)) == ("m", "default", [], 2)


NAMES = st.sampled_from(["007", "-3Tx", "a/b", "café [1]", "NA", "1e5", "=1+1", "#1", "2024-01-02"]) | st.text(
    st.characters(exclude_categories=["C", "Z"]) | st.just(" "), min_size=1, max_size=12
).filter(lambda name: name == name.strip())
SIDES = st.floats(2, 5000)
ROWS = st.dictionaries(NAMES, st.tuples(st.floats(-5000, 5000), SIDES, SIDES, SIDES), min_size=1, max_size=6)


@given(rows=ROWS, form=st.sampled_from([",", ";", "\t", "jsonl", "parquet"]))
def test_names_and_boxes_come_back_unchanged(tmp_path_factory, rows, form):
    rows = rows | {"last": (1.5, 2.0, 3.0, 4.0)}
    records = [{"clip": name, "source": "a.mp4", **dict(zip("xywh", box, strict=True))} for name, box in rows.items()]
    if form == "jsonl":
        content = "\n".join(map(json.dumps, records))
    elif form == "parquet":
        content = parquet(**pa.Table.from_pylist(records).to_pydict())
    else:
        writer = csv.writer(text := io.StringIO(), delimiter=form)
        writer.writerow(records[0])
        for name, box in rows.items():
            writer.writerow([name, "a.mp4", *(f"{n:.17g}".replace(".", "," if form == ";" else ".") for n in box)])
        content = text.getvalue()
    path = write(tmp_path_factory.getbasetemp() / f"round-trip.{form if len(form) > 1 else 'csv'}", content)
    assert {clip.name: clip.box for clip in read_collection(str(path), Storage()).clips} == rows


@pytest.mark.parametrize(
    ("written", "seconds"),
    [("1.5", 1.5), ('"1,5"', 1.5), ("90 s", 90), ("1:30", 90), ("1:02:03.25", 3723.25), ('"00:00:01,500"', 1.5)],
)
def test_times(read, written, seconds):
    assert read(f"source,x,y,w,h,start_time\na.mp4,1,2,3,4,{written}").clips[0].start_time == seconds


def test_typed_times_in_parquet(read):
    box = {name: [5] for name in "xywh"}
    times = {"start_time": [datetime.timedelta(seconds=1.5)], "end_time": [datetime.time(0, 1, 2)]}
    clip = read(parquet(source=["a.mp4"], **box, **times), "m.parquet").clips[0]
    assert (clip.start_time, clip.end_time) == (1.5, 62)


def test_a_detectors_table_is_read_through_renamed_columns(read):
    columns = {"source": "video", "start_time": "timestamp", "x1": "xmin", "y1": "ymin", "x2": "xmax", "y2": "ymax"}
    collection = read("Video,source,timestamp,xmin,ymin,xmax,ymax,id\na.mp4,yolo,2.5,1,2,11,22,007", columns=columns)
    assert (collection.clips[0].name, collection.clips[0].start_time) == ("a.mp4@2.5s:1,2,10,20", 2.5)
    assert "source, id." in collection.notes[0]
    assert collection.columns["id"].to_pylist() == ["007"]


def test_default_names_survive_reordering_and_hide_credentials(read):
    rows = ["a.mp4,1,2,3,4,,", "a.mp4,1,2,3,4,7.0,", "a.mp4,,,,,,a.txt", "https://me:key@host/b.mp4?sig=1,1,2,3,4,,"]
    names = ["a.mp4@0:1,2,3,4", "a.mp4@7:1,2,3,4", "a.mp4@0:a.txt", "https://***@host/b.mp4?***@0:1,2,3,4"]
    for step in (1, -1):
        clips = read("\n".join(["source,x,y,w,h,first_frame,groundtruth", *rows[::step]])).clips
        assert [clip.name for clip in clips] == names[::step]


def test_locations_are_relative_to_a_manifest_in_a_store():
    Storage().write("memory://bucket/lists/m.csv", b"source,groundtruth\n../v/a.mp4,s3://other/a.txt")
    clip = read_collection("memory://bucket/lists/m.csv", Storage()).clips[0]
    assert (clip.source, clip.truth.boxes) == ("memory://bucket/v/a.mp4", "s3://other/a.txt")


@pytest.mark.parametrize(
    ("row", "cause"),
    [
        (",1,2,3,4", "the source is empty"),
        ("a.mp4,1,2,0,4", "has no area"),
        ("a.mp4,1,2,3,inf", "not finite"),
        ("a.mp4,1,2,3,", "only 3 of its four numbers"),
        ("a.mp4", "neither a first box nor a groundtruth"),
        ("a.mp4,1,2,ten,4", "w 'ten' is not a number"),
        ("a.mp4,0.1,0.2,0.3,0.4", "normalised"),
        ("a.mp4,1,2,3,4,1.5", "first_frame '1.5' is not a frame number"),
        ("a.mp4,1,2,3,4,-1", "is not a frame number"),
        ('a.mp4,1,2,3,4,"1,200"', "'1,200' is ambiguous; write 1200 or 1.2000"),
        ("a.mp4,1,2,3,4,9,8", "last_frame 8 is before first_frame 9"),
        ("a.mp4,1,2,3,4,9,,2", "both first_frame and start_time"),
        ("a.mp4,1,2,3,4,,,2024-01-02 10:00:00", "is not a time in the source"),
        ("a.mp4,1,2,3,4,,,1:75", "is not a time in the source"),
        ("a,b.mp4,1,2,3,4,0,9,1", "9 cells under 8 headings"),
        ("C:\\clips\\a.mp4,1,2,3,4", "Windows machine"),
        ("a\0.mp4,1,2,3,4", "control character"),
        ("a" * 5000 + ",1,2,3,4", "limit of 4,096 characters"),
    ],
    ids=lambda value: value[:30],
)
def test_a_bad_row_costs_only_its_clip(read, row, cause):
    text = f"Title\n\nsource,x,y,w,h,first_frame,last_frame,start_time\n{row}\n\n{row}\nb.mp4,1,2,3,4\n"
    *bad, good = read(text).clips
    assert [clip.row for clip in bad] == [4, 6]
    assert all(cause in clip.problem for clip in bad)
    assert (good.row, good.problem) == (7, None)


def test_rows_are_numbered_by_line(read):
    clips = read('source,note,x,y,w,h\na.mp4,"two\nlines",1,2,3,4\nb.mp4,,1,2,3,4').clips
    assert [clip.row for clip in clips] == [2, 4]
    clips = read('\n{"source":"a.mp4","groundtruth":"a.txt"}\n{"source": \n[1]', "m.jsonl").clips
    assert [(clip.row, bool(clip.problem)) for clip in clips] == [(2, False), (3, True), (4, True)]


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("m.csv", " \n", "is empty"),
        ("m.csv", "source,x,y,w,h\n", "no rows"),
        ("m.csv", "video;x;y;w;h\na;1;2;3;4", "no column called source. Its columns are 'video', 'x'"),
        ("m.csv", "source,x,y,width,height\na,1,2,3,4", "lacks the box's w, h"),
        ("m.csv", "source,clip\na,b", "needs x, y, w, h"),
        ("m.csv", "source,x,X,y,w,h\na,1,1,2,3,4", "2 columns called x"),
        ("m.csv", "source,x,y,w,h\na,0,0,1,1\nb,.1,.2,.3,.4", "normalised"),
        ("m.csv", "clip,source,groundtruth\na,1,t\nb,2,t\na,3,t", r"duplicate clip names: 'a' \(row 2, row 4\)"),
        ("m.csv", 'source,x,y,w,h\n"a,1,2,3,4\nb,1,2,3,4\n', "row 2: a quotation mark is not closed"),
        ("m.csv", "source,groundtruth\ncafé,t".encode("cp1252"), r"not UTF-8 text \(line 2\)"),
        ("m.json", '[\n{\n"source": "a"\n}\n]', "not JSON Lines"),
        ("m.parquet", b"PAR1 cut short", "not a readable Parquet file"),
        ("m.parquet", parquet(source=[{"a": 1}], groundtruth=["t"]), "the column source holds struct"),
        ("m.xlsx", b"PK", "save the sheet as CSV"),
        ("a.mp4", b"", "is not a manifest"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_an_unreadable_manifest_is_one_error(read, name, content, cause):
    with pytest.raises(UsageError, match=cause):
        read(content, name)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"columns": {"begin": "x"}}, "the name before '=' is one of clip, source"),
        ({"columns": {"start_time": "when"}}, "has no column 'when'"),
        ({"subset": "test"}, "is for datasets"),
        ({"names": ["007", "008"]}, "no clip called '008'; did you mean '007'"),
        ({"attributes": ["IV"]}, "its attributes are FM, OCC"),
        ({"names": ["a/b"], "attributes": ["FM"]}, "none of the clips a/b has the attribute FM"),
    ],
)
def test_an_option_that_matches_nothing_is_an_error(read, options, cause):
    with pytest.raises(UsageError, match=cause):
        read(CLEAN, **options)


def test_selection_keeps_each_clip_with_its_columns(read):
    assert read(CLEAN, names=["a/b"]).columns["x"].to_pylist() == ["1100"]
    assert [clip.name for clip in read(CLEAN, attributes=["occ"]).clips] == ["007"]


def test_limits(read, tmp_path, monkeypatch):
    with open(tmp_path / "huge.csv", "wb") as file:
        file.truncate(manifest.MAX_BYTES + 1)
    with pytest.raises(UsageError, match="limit of 1024 MiB"):
        read_collection(str(tmp_path / "huge.csv"), Storage())
    monkeypatch.setattr(sheets, "MAX_ROWS", 1)
    for name in ("clean", "m.jsonl", "m.parquet"):
        with pytest.raises(UsageError, match="limit of 1 rows"):
            read(SAVED[name], name)


@given(st.text('ab01.,;:-"\\\t\n\r\0 e#', max_size=60))
def test_any_rows_give_clips_or_a_message(tmp_path_factory, rows):
    path = write(tmp_path_factory.getbasetemp() / "any.csv", f"source,x,y,w,h,first_frame,end_time\n{rows}")
    try:
        clips = read_collection(str(path), Storage()).clips
    except UsageError as error:
        assert str(path) in str(error)
    else:
        assert all(clip.problem or min(clip.box[2:]) > 0 for clip in clips)
