import csv
import gzip
import io
import json
import random
from concurrent.futures import ThreadPoolExecutor

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from rows_for_tests import png, vision_row, write_parquet

from proctor.core.errors import DataError
from proctor.core.text import read_text
from proctor.data.tables import cell_text, read_table

ROWS = [
    {"id": "007", "question": 'Café, "au lait"?\nOr; not', "answer": "1.50"},
    {"id": "008", "question": "Plain", "answer": "x"},
]
NAMES = list(ROWS[0])
NEEDED = [["question"], ["answer"]]


def as_csv(header=NAMES, **dialect):
    text = io.StringIO()
    csv.writer(text, **dialect).writerows([header, *(row.values() for row in ROWS)])
    return text.getvalue()


CSV = as_csv(lineterminator="\n")
JSONL = "".join(json.dumps(row, ensure_ascii=False) + "\n" for row in ROWS)
SAVED = {
    "plain.csv": CSV,
    "windows.csv": CSV.replace("\n", "\r\n").encode("utf-8-sig"),
    "mac.csv": CSV.replace("\n", "\r"),
    "unicode-text.txt": as_csv(delimiter="\t").encode("utf-16"),
    "no-mark.csv": CSV.encode("utf-16-be"),
    "wide.csv": CSV.encode("utf-32"),
    "ansi.csv": CSV.encode("cp1252"),
    "semicolons.CSV": "sep=;\n" + as_csv(delimiter=";"),
    "pipes.csv": as_csv(delimiter="|", quoting=csv.QUOTE_ALL),
    "titled.csv": "My quiz,,\nQuestion,set 4\n,,\n" + CSV + ",,\n \n",
    "shouting.csv": as_csv([" ID ", "Question", "ANSWER"]),
    "fenced.csv": f"```csv\n{CSV}```\n",
    "joined.csv": CSV.replace("008", "\ufeffid,question,answer\n008"),
    "packed.csv.gz": gzip.compress(CSV.encode()),
    "plain.jsonl": JSONL,
    "powershell.jsonl": JSONL.replace("\n", "\r\n").encode("utf-16"),
    "marked.jsonl": ("// rows\n\n" + JSONL).encode("utf-8-sig"),
    "numbers.jsonl": JSONL.replace('"1.50"', "1.50"),
    "array.jsonl": json.dumps(ROWS),
    "pretty.jsonl": "\n".join(json.dumps(row, indent=2) for row in ROWS),
    "lines.json": JSONL,
    "array.json": json.dumps(ROWS, indent=1),
    "wrapped.json": json.dumps({"version": 1, "data": ROWS}),
    "by-id.json": json.dumps({row["id"]: row for row in ROWS}),
    "columns.json": json.dumps({name: [row[name] for row in ROWS] for name in NAMES}),
    "pandas.json": json.dumps({n: dict(enumerate(row[n] for row in ROWS)) for n in NAMES}),
    "misnamed.csv": JSONL,
}


def opened(tmp_path, name, content):
    (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
    return read_table(tmp_path / name, NEEDED)


def rows_of(table):
    return list(table.scan(table.columns))


@pytest.mark.parametrize("name", SAVED)
def test_a_file_reads_the_same_however_it_was_saved(tmp_path, name):
    table = opened(tmp_path, name, SAVED[name])
    assert rows_of(table) == ROWS
    assert bool(table.warnings) == (name == "ansi.csv")


def test_the_columns_below_a_title_are_listed_when_the_needed_ones_are_missing(tmp_path):
    table = opened(tmp_path, "t.csv", "Quiz, week 3\n\nRiddle,Solution\nWho?,me\n")
    assert list(table.columns.values()) == ["Riddle", "Solution"]


def test_a_table_inside_a_question_is_not_taken_for_the_header(tmp_path):
    question = "Sum this:\n| id | question | answer |\nid,question,answer\n"
    table = opened(tmp_path, "t.csv", f'question,answer\n"{question}",3\n')
    assert rows_of(table) == [{"question": question, "answer": "3"}]


def test_the_only_line_of_a_jsonl_file_is_a_row(tmp_path):
    row = {"question": "?", "answer": "a", "steps": [{"n": 1}, {"n": 2}]}
    assert rows_of(opened(tmp_path, "t.jsonl", json.dumps(row))) == [row]
    assert rows_of(opened(tmp_path, "t.jsonl", SAVED["wrapped.json"])) == ROWS
    assert rows_of(opened(tmp_path, "t.jsonl", SAVED["columns.json"])) == ROWS


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-32"])
@pytest.mark.parametrize("question", ["√2≈?", "½+¼?", "∀x∃y", r"\(\cos(2\pi t)\)^{[é]}", "首都?"])
def test_symbols_do_not_mislead_the_choice_of_encoding(tmp_path, question, encoding):
    table = opened(tmp_path, "t.csv", f"question,answer\n{question},¾\n".encode(encoding))
    assert (rows_of(table), table.warnings) == ([{"question": question, "answer": "¾"}], [])


def test_utf_8_with_a_stray_byte_is_never_read_without_a_warning(tmp_path):
    table = opened(tmp_path, "t.csv", "question,answer\né,".encode() + b"\xe9\n")
    assert "save it as UTF-8" in table.warnings[0]


def test_control_characters_do_not_hide_utf_8(tmp_path):
    table = opened(tmp_path, "t.csv", "question,answer\n\x1b[31mé\x1b[0m,\x01\n")
    assert rows_of(table) == [{"question": "\x1b[31mé\x1b[0m", "answer": "\x01"}]


def test_a_packed_file_past_the_limit_is_refused(tmp_path):
    (tmp_path / "t.gz").write_bytes(gzip.compress(b"x" * 3_000_000))
    with pytest.raises(DataError, match="over the limit of 1 MB"):
        read_text(tmp_path / "t.gz", limit=1_000_000)


def test_a_tsv_without_quoting_keeps_its_quotes(tmp_path):
    table = opened(tmp_path, "t.tsv", 'question\tanswer\n"Hi" means what?\thello\n')
    assert rows_of(table)[0]["question"] == '"Hi" means what?'


REFUSED = {
    "quote.csv": ('id,question,answer\n1,"open,a\n2,"b",c\n', "line 2: the quotes"),
    "comma.csv": ("id,question,answer\n1,a,b\n2,well, now,b\n", "line 3: 4 cells"),
    "shifted.csv": ("question,answer,id\na,b,\nwell, now,b,\n", "line 3: 4 cells"),
    "russian.csv": ("question,answer\nСтолица?,Москва\n".encode("cp1251"), "not UTF-8"),
    "chinese.csv": ("question,answer\n首都?,北京\n".encode("gbk"), "not UTF-8"),
    "book.xlsx": (b"PK\x03\x04", "Save it as CSV"),
    "empty.csv": (b"", "is empty"),
    "blank.csv": (b"\n\n", "no header"),
    "pointer.parquet": (b"version https://git-lfs.github.com/spec/v1", "git lfs pull"),
    "cut.parquet": (b"PAR1\0\0\0\0\0\0\0\0\0\0", "not a whole Parquet"),
    "cut.jsonl": (JSONL[:-9], "line 2: not valid JSON"),
    "cut.jsonl.gz": (gzip.compress(JSONL.encode())[:-12], "Cannot unpack"),
    "scalars.json": ("[1, 2]", "must be an object"),
    "deep.json": ("[" * 100_000, "nested too deeply"),
    "splits.json": (json.dumps({"train": ROWS, "test": ROWS}), r"several lists .*train, test"),
}


@pytest.mark.parametrize("name", REFUSED)
def test_a_file_that_cannot_be_read_for_sure_names_the_cause(tmp_path, name):
    content, cause = REFUSED[name]
    with pytest.raises(DataError, match=cause):
        opened(tmp_path, name, content)


def test_a_short_row_is_read_with_a_warning(tmp_path):
    table = opened(tmp_path, "t.csv", "question,answer,id\na,b\n")
    assert (rows_of(table)[0], "line 2: fewer cells" in table.warnings[0]) == (
        {"question": "a", "answer": "b"},
        True,
    )


def test_two_columns_of_one_name_matter_only_when_it_is_used(tmp_path):
    table = opened(tmp_path, "t.csv", "question,Answer,answer\na,b,c\n")
    assert table.find("prompt", "question") == "question"
    with pytest.raises(DataError, match="two columns"):
        table.find("answer")


def test_odd_json_values_survive(tmp_path):
    lines = (
        '{"a": "x\u2028y"}\n{"a": NaN, "b": 1}\n{"a": "\\ud83d!"}\n{"a": 12345678901234567890123}'
    )
    cells = [cell_text(row["a"]) for row in rows_of(opened(tmp_path, "t.jsonl", lines))]
    assert cells == ["x\u2028y", "", "\ufffd!", "12345678901234567890123"]


def test_a_very_long_line_is_one_row(tmp_path):
    table = opened(tmp_path, "t.csv", f"question,answer\na,b\n{'x' * 3_000_000},c\r\nd,e")
    assert [(len(row["question"]), row["answer"]) for row in rows_of(table)] == [
        (1, "b"),
        (3_000_000, "c"),
        (1, "e"),
    ]


def test_a_file_that_changes_during_a_run_is_not_misread(tmp_path):
    table = opened(tmp_path, "t.csv", CSV)
    (tmp_path / "t.csv").write_text(CSV.replace("007", "7"))
    assert rows_of(table) == ROWS


CELLS = st.text(st.sampled_from('ab ,;|\t"\n\u2028é#'), max_size=6).map(lambda text: f"x{text}")


@settings(derandomize=True, max_examples=80, deadline=None)
@given(st.lists(st.tuples(CELLS, CELLS), min_size=1, max_size=4), st.sampled_from(",;\t|"))
def test_whatever_a_csv_writer_saved_is_read_back(tmp_path_factory, rows, separator):
    text = io.StringIO()
    csv.writer(text, delimiter=separator).writerows([("question", "answer"), *rows])
    table = opened(tmp_path_factory.getbasetemp(), "written.csv", text.getvalue())
    assert [tuple(row.values()) for row in rows_of(table)] == rows


@settings(derandomize=True, max_examples=200, deadline=None)
@given(st.sampled_from(list(SAVED)), st.integers(0, 999), st.binary(max_size=3))
def test_damage_never_gives_a_traceback(tmp_path_factory, name, at, junk):
    data = SAVED[name].encode() if isinstance(SAVED[name], str) else SAVED[name]
    at %= len(data)
    try:
        table = opened(tmp_path_factory.getbasetemp(), name, data[:at] + junk + data[at + 1 :])
    except DataError:
        return
    assert len(rows_of(table)) == len(table)


def test_parquet_images_are_right_in_any_order_from_any_thread(tmp_path):
    table = read_table(write_parquet(tmp_path / "t.parquet", list(map(vision_row, range(150))), 37))
    scanned = [cells["image"] for cells in table.scan([], ["image"])]
    order = [*range(150), *random.Random(0).choices(range(150), k=150)]
    with ThreadPoolExecutor(4) as pool:
        found = list(
            pool.map(lambda row: table.image(row, "image", scanned[row]).read()["bytes"], order)
        )
    assert found == list(map(png, order))
