import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from numpy.testing import assert_array_equal

from tests.io.layouts import boxes, write
from trackfleet.errors import InputError
from trackfleet.io.clips import TruthFiles
from trackfleet.io.storage import Storage
from trackfleet.io.truth import parse_boxes, parse_regions, read_truth

NAN = [np.nan] * 4


@pytest.mark.parametrize(
    "text",
    [
        "10.5,20,30,40\n1100,21,31,41",
        "10.5,20\t30 40\r\n 1100\t21, 31  41\r\n\r\n",
        "\ufeff10.5 20 30 40\r1100 21 31 41\r",
        "10,5;20;30;40\n;;;\n1.100;21;31;41\n",
        "10,5\t20\t30\t40\n\n1100\t21\t31\t41",
        '"10,5",20,30,40,,\n1100,21,31,41,,',
        "[10.5, 20, 30, 40]\n[1100, 21, 31, 41]",
        "Boxes of clip 7\n\nX,Y,Width,Height\npx,px,px,px\n10.5,20,30,40\n# checked\n1100,21,31,41",
        "x,y,w,h\n-,-,-,-\n10.5,20,30,40\n1100,21,31,41",
        "# x1 y1 x2 y2\n10.5 20 40.5 60\n1100 21 1131 62",
        "frame,label,h,w,y,x\n7,car,40,30,20,10.5\n8,car,41,31,21,1100",
        ",x,y,w,h\n0,10.5,20,30,40\n1,1100,21,31,41",
    ],
)
def test_every_way_of_saving_gives_the_same_boxes(text):
    assert parse_boxes(text.encode(), "t").tolist() == [[10.5, 20, 30, 40], [1100, 21, 31, 41]]


@given(
    arrays(float, st.tuples(st.integers(0, 8), st.just(4)), elements=st.floats(-9999, 9999) | st.just(np.nan)),
    st.sampled_from([(",", "."), ("\t", "."), (" ", "."), (", ", "."), (";", ","), ("\t", ",")]),
    st.sampled_from(["%r", "%.3f", "%e"]),
)
def test_boxes_come_back_as_written(values, marks, form):
    cells = [[form % value for value in row] for row in [[0.5, 2.0, 3.0, 4.0], *values.tolist()]]
    text = "\n".join(marks[0].join(cell.replace(".", marks[1]) for cell in row) for row in cells)
    assert_array_equal(parse_boxes(text.encode(), "t"), np.array(cells, float))


def test_rows_of_empty_cells_are_frames_only_if_the_length_says_so():
    data = b"1,2,3,4\n,,,\n5,6,7,8\n"
    assert_array_equal(parse_boxes(data, "t", 3), [[1, 2, 3, 4], NAN, [5, 6, 7, 8]])
    assert_array_equal(parse_boxes(data, "t", 2), [[1, 2, 3, 4], [5, 6, 7, 8]])


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("1,2,3,4\n\n1,2,3", "line 3: expected 4 values"),
        ("0,1,2,3,4", "line 1: expected 4 values"),
        ("1O,2,3,4\n1,2,3,4", "line 1: '1O' is not a number"),
        ("1,2,3,4\n#DIV/0!,2,3,4", "line 2: '#DIV/0!' is not a number"),
        ("1.100\t2\t3\t4", "'1.100' is ambiguous"),
        ("cx,cy,w,h\n1,2,3,4", "name the columns"),
        ("cx cy w h\n1 2 3 4", "name the columns"),
        ("cx cy bw bh\n1 2 3 4", "name the columns"),
        ("-0.01,0.5,0.1,0.2\n0.1,0.1,1.02,0.3", "normalised"),
        ("frame,x,y,w,h\n0,1,2,3,4\n2,1,2,3,4", "line 3: frame 2 follows frame 0"),
        ("0.5,0.5,0.1,0.2\n0,0,0,0", "normalised"),
        ("1," * 5000, "too long"),
    ],
    ids=lambda value: value[:20],
)
def test_a_doubtful_file_is_refused(text, cause):
    with pytest.raises(InputError, match=cause):
        parse_boxes(text.encode(), "t")


def test_a_frame_column_must_start_where_the_clip_does():
    data = b"frame x0 y0 x1 y1\n10 5 6 25 36\n11 6 6 26 36"
    assert parse_boxes(data, "t", first=10).tolist() == [[5, 6, 20, 30], [6, 6, 20, 30]]
    with pytest.raises(InputError, match="start at 10, but the clip at 0: set first_frame"):
        parse_boxes(data, "t", first=0)


def test_regions_become_the_boxes_that_enclose_them():
    text = b"1,2,3,4\n10,0,20,10,10,20,0,10\nnan,nan,nan,nan\n0\nm5,6,4,3,5,2,3,1\nm0,0,0,0,0\n"
    assert_array_equal(parse_regions(text, "t"), [[1, 2, 3, 4], [0, 0, 20, 20], NAN, NAN, [6, 7, 2, 2], NAN])
    with pytest.raises(InputError, match="line 1"):
        parse_regions(b"1,2,3,4,5", "t")


@given(arrays(bool, st.tuples(st.integers(1, 6), st.integers(1, 6))).filter(np.any))
def test_a_masks_box_is_that_of_its_pixels(mask):
    changes = np.flatnonzero(np.diff(mask.ravel(), prepend=False))
    runs = np.diff([0, *changes, mask.size])
    rows, columns = np.nonzero(mask)
    line = f"m7,9,{mask.shape[1]},{mask.shape[0]},{','.join(map(str, runs))}"
    expected = [7 + columns.min(), 9 + rows.min(), np.ptp(columns) + 1, np.ptp(rows) + 1]
    assert parse_regions(line.encode(), "t").tolist() == [expected]


def test_faults_of_truth_files_name_them(tmp_path):
    truth = str(write(tmp_path / "t.txt", boxes(3)))
    for files, cause in [
        (TruthFiles(truth, absent=(str(write(tmp_path / "a.txt", "0,1")),)), "a.txt has 2 values, but .* 3 boxes"),
        (TruthFiles(truth, cover=f"{tmp_path}/cover.label"), "cover.label does not exist"),
        (TruthFiles(str(write(tmp_path / "empty.txt", "\n"))), "empty.txt holds no boxes"),
        (TruthFiles(str(tmp_path)), "Is a directory"),
    ]:
        with pytest.raises(InputError, match=cause):
            read_truth(files, Storage())
