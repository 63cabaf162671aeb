import csv
import io

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from langgraph_identity_eval import audit
from langgraph_identity_eval._util.tables import TableError, read_table


def read(text):
    return list(read_table(io.StringIO(text, newline=""), ["item", "grade_a"], required=["item"]))


def test_a_table_as_a_spreadsheet_saves_it_keeps_its_rows_and_their_lines():
    text = 'Grades, "May\r\n\r\nItem;Grade A;note\r\n1;p;"two\r\nlines"\r\n;;\r\nitem;grade_a;note\r\n2; f\r\n'
    assert read(text) == [
        (4, {"item": "1", "grade_a": "p", "note": "two\r\nlines"}),
        (8, {"item": "2", "grade_a": "f", "note": ""}),
    ]


@pytest.mark.parametrize(
    ("rows", "problem"),
    [
        ('2,p,"open\n3,f,\n', "quote"),
        ('2,p,"open\n3,f,\n4,f,"whole"\n', "quote"),
        ('2,p,"open\n3,f,\n4,f,a 5"\n5,p,\n', "quote"),
        ("2,p,one, two\n", "more cells"),
    ],
)
def test_a_row_that_would_be_lost_is_refused_with_its_line(rows, problem):
    with pytest.raises(TableError, match=problem) as caught:
        read(f"item,grade_a,note\n1,p,\n{rows}")
    assert caught.value.line == 3


def test_two_lines_of_prose_with_commas_are_one_cell():
    assert read('item,grade_a,note\n1,"Well, no.\nWait, please.",x\n')[0][1]["grade_a"] == "Well, no.\nWait, please."


@settings(derandomize=True)
@given(st.lists(st.text('ab,;" \t', max_size=8), max_size=5), st.sampled_from(",;\t|"))
def test_what_a_spreadsheet_writes_is_read_back(notes, delimiter):
    file = io.StringIO()
    csv.writer(file, delimiter=delimiter).writerows([("item", "grade_a"), *enumerate(notes)])
    assert [row["grade_a"] for _, row in read(file.getvalue())] == [note.strip() for note in notes]


@pytest.mark.parametrize(
    ("rows", "presence"),
    [("a,1\nb,1\nGrand total:,2\n\n", "absent"), ("total,2\nb,1\n", "present"), ("a,1\nb,2\nTotal,3\n", "present")],
)
def test_a_row_of_totals_is_no_record(tmp_path, rows, presence):
    (tmp_path / "e.csv").write_text(f"key,seen\n{rows}")
    assert audit(tmp_path / "e.csv", {"confirmation": "seen>1"}).flags["confirmation"].presence == presence
