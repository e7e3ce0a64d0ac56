"""The table reader, on items and on results: delimiters, encodings, gzip and workbooks."""

import csv
import datetime
import gzip
import io
import json
import re
import zipfile
from pathlib import Path

import openpyxl
import pytest
from helpers import cli, protocol, write
from result_files import NEW, OLD, long_rows, table

import dcf
from dcf.files import table as reader
from dcf.protocol.loader import load_protocol

RESULTS = [("id", "model", "score"), *long_rows()]


def items(file):
    task = {"items": str(file), "prompt": "{{ question }}", "scorer": "judge"}
    task["rubric"] = "Is it right?"
    return [item.fields for item in load_protocol(protocol(task=task)).materials.items]


def workbook(name="data.xlsx", formats=None, **sheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for title, rows in sheets.items():
        sheet = book.create_sheet(title)
        sheet.sheet_state = "hidden" if title == "hidden" else "visible"
        for row in rows:
            sheet.append(row)
        for cell, number_format in (formats or {}).items():
            sheet[cell].number_format = number_format
    book.save(name)
    return name


def packed(file):
    Path(f"{file}.gz").write_bytes(gzip.compress(Path(file).read_bytes()))
    return f"{file}.gz"


@pytest.mark.parametrize("delimiter", ",;\t|")
def test_what_the_cells_hold_does_not_decide_the_delimiter(delimiter):
    rows = [("a|b|c|d", "1,5"), ("x; y; z", "2,5"), ("Sum:\n| id | a | b |\n| 1 | 2 | 3 |", "3")]
    csv.writer(text := io.StringIO(), delimiter=delimiter).writerows([("question", "n"), *rows])
    Path("items.csv").write_text(text.getvalue())
    assert items("items.csv") == [{"question": question, "n": n} for question, n in rows]


def test_one_column_keeps_its_commas_and_semicolons():
    file = write("items.csv", "question\nOne, or two?\nWhy; or why not?\n")
    assert items(file) == [{"question": "One, or two?"}, {"question": "Why; or why not?"}]


@pytest.mark.parametrize("title", ["Model, large", '"An open quote', "Made;by;me;today;here"])
def test_a_title_is_not_taken_for_the_header(title):
    file = table(f"{title}\nid,old,new", zip(range(12), OLD, NEW, strict=True))
    assert dcf.analyze(file).contrasts[0].estimate == pytest.approx(1 / 3)


def test_a_code_page_is_read_in_labels_and_refused_in_prompts():
    rows = "".join(f"{n},{name},{n % 2}\n" for name in ("a", "modèle") for n in range(2000))
    Path("data.csv").write_bytes(f"id,model,score\n{rows}".encode("cp1252"))
    assert list(dcf.analyze("data.csv").conditions) == ["a", "modèle"]
    Path("items.csv").write_bytes("question\nTea?\nCafé?\n".encode("cp1252"))
    with pytest.raises(dcf.InputError, match=r"items.csv:3: this is not valid UTF-8"):
        items("items.csv")


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("a.csv", 'id,model,score,note\n1,a,1,"x\n1,b,0,"y"\n', "row 2: a quotation mark is never"),
        ("a.csv", 'id,model,score,note\n1,a,1,5"\n1,b,0,"y\n', "row 3: a quotation mark is never"),
        ("a.json", '[{"id": 1, "model": "a", "score": 1},', "the list is never closed"),
        ("a.json", '[{"id": 1, "model": "a", "score": 1}, {"id": 1}]', "record 2: model is empty"),
        ("a.jsonl", '{"id": 1}\n{"id": \n', "a.jsonl:2: this is not valid JSON"),
        ("a.xlsx", "PK\x03\x04", "cannot be read as an Excel workbook"),
    ],
    ids=range(6),
)
def test_a_damaged_file_is_refused_with_its_place(name, text, message):
    with pytest.raises(dcf.InputError, match=message):
        dcf.analyze(write(name, text))


@pytest.mark.parametrize("ending", ["", ",", ",\n", ', {"question": ["c"]}'])
def test_a_list_of_items_that_is_cut_off_is_refused(ending):
    start = '[{"question": "a"},\n{"question": "b"}'
    with pytest.raises(dcf.InputError, match=r"items.json:2: the list is never closed"):
        items(write("items.json", start + ending))
    assert len(items(write("items.json", start + "],\n"))) == 2


def test_gzipped_files_read_as_the_plain_ones():
    old = packed(table("id,score", enumerate(OLD), "old.csv"))
    lines = (json.dumps({"id": n, "score": score}) for n, score in enumerate(NEW))
    (contrast,) = dcf.compare(old, packed(write("new.jsonl", "\n".join(lines)))).contrasts
    assert (contrast.name, contrast.wins, contrast.losses) == ("new - old", 5, 1)
    assert items(packed(write("i.jsonl", '{"question": ["a", 1]}'))) == [{"question": ["a", 1]}]
    Path(old).write_bytes(Path(old).read_bytes()[:-9])
    with pytest.raises(dcf.InputError, match="cannot be unpacked"):
        dcf.analyze(old)


def test_the_size_limit_holds_for_what_is_unpacked(monkeypatch):
    monkeypatch.setattr(reader, "MAX_TABLE_BYTES", 8192)
    with zipfile.ZipFile("data.xlsx", "w", zipfile.ZIP_DEFLATED) as book:
        book.writestr("sheet.xml", "0" * 9000)
    for file in (packed(write("data.csv", "0" * 9000)), "data.xlsx"):
        with pytest.raises(dcf.InputError, match="past the limit of 8 KB"):
            dcf.analyze(file)


def test_a_workbooks_cells_read_as_a_person_would_type_them():
    cells = {
        "question": (" Two\nlines", " Two\nlines"),
        "share": (0.125, "12.5%"),
        "id": (7, "007"),
        "whole": (12345678901234.0, "12345678901234"),
        "sum": (0.1 + 0.2, "0.3"),
        "small": (1e-7, "0.0000001"),
        "truth": (True, "TRUE"),
        "day": (datetime.date(2026, 1, 2), "2026-01-02"),
        "moment": (datetime.datetime(2026, 1, 2, 3, 4), "2026-01-02 03:04:00"),
        "nothing": (None, ""),
        "spaced": (0.125, "12.5%"),
    }
    rows = [["A title"], [], list(cells), [value for value, _ in cells.values()]]
    file = workbook(formats={"B4": "0%", "C4": "000", "K4": "0.0\\ %", "Z3": "0"}, items=rows)
    assert items(file) == [{name: text for name, (_, text) in cells.items()}]


def test_a_formula_that_was_never_computed_is_refused():
    with pytest.raises(dcf.InputError, match="formula in cell A3 of 'items' was never computed"):
        items(workbook(items=[["question"], ["Why?"], ['="Why " & "not?"']]))
    with pytest.raises(dcf.InputError, match="formula in cell C2 of 'scores' was never computed"):
        dcf.analyze(workbook(scores=[RESULTS[0], (99, "old", "=1+0"), *RESULTS[1:]]))


def test_a_formula_outside_the_table_needs_no_value():
    rows = [["=TODAY()"], ["question"], ["Why?", None, "=1+1"]]
    assert items(workbook(items=rows, notes=[["Sum"], ["=1+1"]])) == [{"question": "Why?"}]


def test_a_computed_formula_reads_as_its_value_even_if_that_is_empty():
    workbook("draft.xlsx", items=[("question", "n", "note"), ("Why?", "=1+1", '=""')])
    with zipfile.ZipFile("draft.xlsx") as draft, zipfile.ZipFile("data.xlsx", "w") as saved:
        for name in draft.namelist():
            part = re.sub(rb"(<f>1\+1</f>)(<v ?/>|<v></v>)", rb"\1<v>2</v>", draft.read(name))
            saved.writestr(name, part.replace(b'<c r="C2"', b'<c r="C2" t="str"'))
    assert items("data.xlsx") == [{"question": "Why?", "n": "2", "note": ""}]


def test_the_sheet_is_the_one_with_the_columns_and_never_a_guess():
    file = workbook(notes=[["Read me", "first"]], hidden=RESULTS[:3], scores=RESULTS)
    assert dcf.analyze(file).contrasts[0].estimate == pytest.approx(1 / 3)
    with pytest.raises(dcf.InputError, match="'june' and 'july' could each be the table"):
        dcf.analyze(workbook(june=RESULTS, july=RESULTS))


def test_a_comma_in_a_workbooks_text_is_not_guessed_at():
    file = workbook(scores=[("block", "condition", "utility"), (1, "a", 1.125), (1, "b", "1,250")])
    with pytest.raises(dcf.InputError, match="row 3: utility '1,250' is stored as text"):
        dcf.analyze(file)
    assert dcf.analyze(file, decimal=".").contrasts[0].estimate == 1248.875


def test_init_starts_from_a_workbook_or_a_gzipped_file():
    book = workbook(items=[("Question", "Answer"), ("1 + 1?", 2), ("2 + 2?", 4.0)])
    for number, file in enumerate([book, packed(write("i.csv", "question,answer\n1 + 1?,2\n"))]):
        cli("init", f"{number}.yaml", "--task", file)
        assert "scorer: number" in Path(f"{number}.yaml").read_text()
        assert load_protocol(f"{number}.yaml").materials.items[0].target == "2"
