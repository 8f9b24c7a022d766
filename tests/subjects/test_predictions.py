import json

import numpy as np
import openpyxl
import pandas as pd
import pytest
from helpers import DATA

import interp
from interp import InputError
from interp.subjects.files import tables

SMOLLM2 = DATA / "smollm2-answers.csv"
ROWS = [
    (1234, 4321, "5555"),
    (999, 1, "990"),
    (5, 7, "12"),
    (2500, 2500, ""),
    (1111, 2222, "no idea"),
    (905, 95, "1000"),
]


def text(line="{},{},{}", header="a,b,prediction", end="\n", number=str):
    rows = [line.format(number(a), number(b), number(int(p)) if p.isdigit() else p) for a, b, p in ROWS]
    return end.join([header, *rows]) + end


def read(tmp_path, content, name="answers.csv", **options):
    path = tmp_path / name
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return interp.carry_breakdown(path, **options)


def assert_is_the_clean_result(result):
    assert (result.problems, result.accuracy) == (6, 0.5)
    assert result.first_errors == {"dropped-carry": 1, "spurious-carry": 0, "malformed": 2, "other": 0}
    assert [(row["depth"], row["problems"], row["correct"]) for row in result.by_depth] == [
        (0, 2, 1),
        (1, 2, 1),
        (3, 2, 1),
    ]


def test_the_smollm2_file_gives_its_known_counts():
    result = interp.carry_breakdown(SMOLLM2)
    assert result.accuracy == 155 / 600
    assert [(row["correct"], row["problems"]) for row in result.by_depth] == [(38, 89), (112, 449), (4, 55), (1, 7)]


RECORDS = [{"a": a, "b": b, "prediction": int(p) if p.isdigit() else p or None} for a, b, p in ROWS]
SAVINGS = {
    "clean": text(),
    "semicolons": "sep=;\n" + text("{};{};{}", "a;b;prediction"),
    "tabs": text("{}\t{}\t{}", "A\tB\tPrediction"),
    "spaces": text(" {} , {} , {} ", " a , b , prediction "),
    "bom and crlf": text(end="\r\n").encode("utf-8-sig"),
    "fenced": f"```csv\n{text()}```\n",
    "cr": text(end="\r"),
    "utf-16": text().encode("utf-16"),
    "utf-16 without bom": text().encode("utf-16-le"),
    "cp1252 title": ("Résultats, déc.\n\n" + text()).encode("cp1252"),
    "empty rows": text(end="\n,,\n\n"),
    "index": text("7,{},{},{}", ",a,b,prediction"),
    "other names": text("{},{},0,{}", "Operand 1,Operand 2,answer,Model Output"),
    "one problem column": text("{} + {} =,{}", "problem,prediction"),
    "leading zeros": text(number=lambda n: f"{n:07}"),
    "thousands": text(number=lambda n: f'"{n:,}"'),
    "space thousands": text(number=lambda n: f"{n:,}".replace(",", "\u00a0")),
    "floats": text(number=lambda n: f"{n}.0"),
    "decimal commas": text("{};{};{}", "a;b;prediction", number=lambda n: f"{n},000"),
    "numpy": text(number=lambda n: f"{n:.18e}"),
    "kept as text": text(number=lambda n: f"'{n}"),
    "json": json.dumps(RECORDS),
    "json wrapped": json.dumps({"model": "x", "results": RECORDS}),
    "json columns": pd.DataFrame(RECORDS).to_json(),
    "json split": pd.DataFrame(RECORDS).to_json(orient="split"),
    "json lines": "\n".join(map(json.dumps, RECORDS)),
}


@pytest.mark.parametrize("saving", SAVINGS)
def test_every_usual_saving_gives_the_clean_result(tmp_path, saving):
    assert_is_the_clean_result(read(tmp_path, SAVINGS[saving]))


def workbook(path, rows):
    book = openpyxl.Workbook()
    book.active.append(["Notes"])
    sheet = book.create_sheet()
    for row in [["A title"], [], ["a", "b", "prediction"], *rows]:
        sheet.append(row)
    book.save(path)
    return path


def test_workbooks_and_dataframes_give_the_clean_result(tmp_path):
    assert_is_the_clean_result(interp.carry_breakdown(workbook(tmp_path / "a.xlsx", [[*r.values()] for r in RECORDS])))
    frame = pd.DataFrame(RECORDS).assign(prediction=[5555, 990, 12, np.nan, np.nan, 1000])
    assert_is_the_clean_result(interp.carry_breakdown(frame))


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "empty"),
        ("a,b,prediction\n", "no answers"),
        ("1,2,3\n4,5,9\n", "no header"),
        ("a,b,answer\n1,2,3\n", "'answer' may be the true sum"),
        ("a,b,pred,output\n1,2,3,4\n", "both 'pred' and 'output'"),
        ("a,b,prediction\n1,2,3\n600,634,1,234\n", "row 3 has more cells"),
        ("a,b,prediction\n1,2,3\n600,634,1.234\n", "row 3, prediction: '1.234' may be 1234"),
        ("a,b,prediction\n\n-1,2,1\n", "row 3, a: '-1' is not a whole number"),
        ("a,b,prediction\n1.23457E+17,2,1\n", "row 2, a: .* rounded"),
        ("a,b,prediction\n123456789012345000,2,1\n", "row 2, a: .* rounded"),
        ("a,b,prediction\n1,2,12345678901234568.0\n", "row 2, prediction: .* rounded"),
        ('a,b,prediction\n1,2,"3\n4,5,9\n', "row 2 has a quote"),
        (f"a,b,prediction\n{'1' * 1001},2,3\n", "limit of 1,000 digits"),
        ("problem,prediction\n5*3=,15\n", "row 2, problem: .* not one sum"),
        ('{"a": 1, "b": 2, "prediction": 3}\n{"a": 1,', "line 2 is not valid JSON"),
        (b"PK\x03\x04junk", "not a readable xlsx"),
    ],
)
def test_a_doubtful_file_is_refused_with_its_row_and_cause(tmp_path, content, message):
    with pytest.raises(InputError, match=message):
        read(tmp_path, content)


def test_numbers_that_went_through_a_float_are_refused(tmp_path):
    with pytest.raises(InputError, match="row 4, a: .* rounded"):
        interp.carry_breakdown(workbook(tmp_path / "a.xlsx", [[12345678901234567890, 1, 2]]))
    for column in ([1e17], np.float32([2e7])):
        with pytest.raises(InputError, match="row 1, prediction: .* rounded"):
            interp.carry_breakdown(pd.DataFrame({"a": [1], "b": [2], "prediction": column}))


def test_a_file_over_the_limit_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(tables, "MAX_BYTES", 20)
    with pytest.raises(InputError, match="over the limit"):
        read(tmp_path, text())


@pytest.mark.parametrize("name", ["long.csv", "long.json"])
def test_a_thousand_digits_are_exact_beside_short_problems(tmp_path, name):
    nines = 10**1000 - 1
    rows = [(nines, 1, nines + 1), (1, nines, nines + 2), *[(1, b, 1 + b) for b in range(5)]]
    as_csv = "a,b,prediction\n" + "".join(f"{a},{b},{p}\n" for a, b, p in rows)
    as_json = json.dumps([dict(zip(["a", "b", "prediction"], row, strict=True)) for row in rows])
    result = read(tmp_path, as_csv if name.endswith("csv") else as_json, name)
    assert [(row["depth"], row["problems"], row["correct"]) for row in result.by_depth] == [(0, 5, 5), (1000, 2, 1)]
    assert [result.by_column[column]["problems"] for column in (0, 2, 1000)] == [7, 2, 2]


def test_options_name_columns_and_settle_doubts(tmp_path):
    content = "p;q;answer\n600;634;1.234\n"
    assert read(tmp_path, content, a="p", b="Q", prediction="answer", decimal=",").accuracy == 1
    assert read(tmp_path, content, a="p", b="q", prediction="answer", decimal=".").first_errors["malformed"] == 1


def test_the_one_number_in_a_worded_reply_is_its_answer(tmp_path):
    content = 'a,b,prediction\n123,456,The answer is 579.\n600,634,"600 + 634 = 1,234"\n2,3,It is -5\n'
    assert read(tmp_path, content).accuracy == read(tmp_path, content, extract=True).accuracy == 2 / 3


def test_reversed_answers_are_refused_until_their_order_is_given(tmp_path):
    content = "a,b,prediction\n123,456,9750\n999,1,0001\n12,13,52\n"
    with pytest.raises(InputError, match="--reversed"):
        read(tmp_path, content)
    assert read(tmp_path, content, reversed=True).accuracy == 1
    with pytest.raises(InputError, match="row 3, prediction: '1' has lost its leading zeros"):
        read(tmp_path, content.replace("0001", "1"), reversed=True)
