import gzip
import json

import openpyxl
import polars as pl
import pytest

from benchmarks.outcomes import simulated_outcomes
from skillrc import InputError, analyze
from tests.support.outcomes import find, numbers, rows, tagged, warning

TABLE = simulated_outcomes(6).with_columns(task="tâche " + pl.col("task"))
CSV = TABLE.write_csv()
SPREADSHEET = TABLE.with_columns(
    pl.col("demo_pair").cast(pl.Int64),
    pl.col("content").replace("true", "TRUE"),
    score=pl.col("score").replace_strict({0: "FALSE", 1: "TRUE"}),
)


def grouped(mark):
    return pl.col("tokens").cast(pl.String).str.replace(r"(\d{3})$", mark + "${1}")


SAVED = {
    "tabs": TABLE.write_csv(separator="\t").encode(),
    "pipes": TABLE.write_csv(separator="|").encode(),
    "spaces after commas": CSV.replace(",", ", ").encode(),
    "all quoted": TABLE.write_csv(quote_style="always").encode(),
    "german": TABLE.with_columns(grouped("."))
    .write_csv(separator=";", decimal_comma=True)
    .replace("true", "WAHR")
    .encode("cp1252"),
    "dollars": TABLE.with_columns(grouped(","), cost=pl.format("${}", "cost")).write_csv().encode(),
    "bom and crlf": CSV.replace("\n", "\r\n").encode("utf-8-sig"),
    "utf-16": TABLE.write_csv(separator="\t").encode("utf-16"),
    "title and total": f"sep=,\nResults; final, really\n\n{CSV}\n,,,,\nTotal,,,,,,,54\n".encode(),
    "spreadsheet": SPREADSHEET.write_csv().encode(),
    "headings": TABLE.rename(lambda name: f" {name.replace('_', ' ').title()} ")
    .write_csv()
    .encode(),
    "mixed case": (CSV[:-900] + CSV[-900:].upper()).encode(),
    "percent": TABLE.with_columns(score=pl.format("{}%", pl.col("score") * 100))
    .write_csv()
    .encode(),
    "an index and a closing comma": "".join(
        f"{n or ''},{line},\n" for n, line in enumerate(CSV.splitlines())
    ).encode(),
    "two files joined": (TABLE[:50].write_csv() + TABLE[50:].write_csv()).encode(),
    "gzipped": gzip.compress(CSV.encode()),
    "jsonl": TABLE.write_ndjson().replace('"true"', "true").encode(),
    "json": json.dumps(TABLE.to_dicts(), indent=2).encode(),
}


@pytest.fixture(scope="module")
def clean():
    return numbers(analyze(TABLE))


@pytest.mark.parametrize("how", SAVED)
def test_a_table_reads_the_same_however_it_was_saved(tmp_path, clean, how):
    (tmp_path / "outcomes.txt").write_bytes(SAVED[how])
    assert numbers(analyze(tmp_path / "outcomes.txt")) == clean


def test_workbooks_parquet_and_python_objects(tmp_path, clean):
    book = openpyxl.Workbook()
    book.active.append(["Read me first"])
    sheet = book.create_sheet("Runs")
    for row in [["Title"], [], TABLE.columns, *SPREADSHEET.rows()]:
        sheet.append([{"TRUE": True, "FALSE": False}.get(cell, cell) for cell in row])
    book.save(tmp_path / "outcomes.xlsx")
    TABLE.with_columns(pl.col("demo_pair").cast(pl.Float64)).write_parquet(
        tmp_path / "outcomes.parquet"
    )
    for source in (*tmp_path.iterdir(), TABLE.to_dicts(), TABLE.to_dict(as_series=False)):
        assert numbers(analyze(source)) == clean
    book.copy_worksheet(sheet)
    book.save(tmp_path / "outcomes.xlsx")
    with pytest.raises(InputError, match="--sheet"):
        analyze(tmp_path / "outcomes.xlsx")
    assert numbers(analyze(tmp_path / "outcomes.xlsx", sheet="Runs")) == clean


def test_columns_levels_and_scales_can_be_mapped(tmp_path):
    (path := tmp_path / "t.csv").write_text(
        "who,setup,item,points,score\na,off,1,2,x\na,on,1,5,x\n"
    )
    columns = {"executor": "who", "content": "Setup", "task": "item", "score": "points"}
    results = analyze(
        path, columns=columns, levels={"none": "off", "true": "On"}, score_range=(1, 5)
    )
    assert [row["mean"] for row in results["means"]] == [0.25, 1]


def test_a_file_for_each_arm(tmp_path):
    (tmp_path / "a.csv").write_text("id,correct\n007,no\n8,no\n")
    (tmp_path / "b.csv").write_text("id,correct\n7,yes\n8,no\n")
    results = analyze([f"m:none={tmp_path / 'a.csv'}", f"m:true={tmp_path / 'b.csv'}"])
    assert (results["tasks"], results["effects"][0]["estimate"]) == (2, 0.5)


def test_ids_that_differ_only_in_case_can_be_two_tasks():
    table = [
        {**row, "task": {"t000": "aB", "t001": "Ab"}[row["task"]]}
        for row in rows(none=[0, 0], true=[1, 0])
    ]
    assert analyze(table)["tasks"] == 2


def test_an_id_in_two_families_is_two_tasks_or_a_slip():
    table = rows(none=[0, 0], placebo=[0, 0], true=[1, 0])
    assert analyze(tagged(table, family="x") + tagged(table, family="y"))["tasks"] == 4
    slipped = analyze(tagged(table[:1], family="x.") + tagged(table[1:], family="x"))
    assert (slipped["tasks"], slipped["complete"], slipped["breakdowns"]) == (2, True, [])


def test_a_crossed_column_is_a_factor_and_a_remark_is_not():
    table = tagged(rows(none=[0, 0], true=[1, 1]), heat=0) + tagged(
        rows(none=[0, 0], true=[0, 1]), heat=1
    )
    results = analyze([{**row, "remark": f"note {n % 3}"} for n, row in enumerate(table)])
    assert find(results["effects"], where={"heat": "1"})["estimate"] == 0.5
    assert "heat" in warning(results, "factor")


HEADER = "executor,content,task,score"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "is empty"),
        (HEADER, "has no rows"),
        ("executor,content,task,points\na,none,1,1", "no column for score.*--column score=NAME"),
        (f"{HEADER},score\na,none,1,1,0", "two columns named score"),
        (f"{HEADER}\na,none,1,1\na,ture,1,1", 'Line 3 .* "ture" as its content.*--level'),
        (f"{HEADER}\na,,1,1", 'Line 2 .* "" as its content'),
        (f"{HEADER}\na,none,1,1\n,true,1,1", "Line 3 .* executor"),
        (f"{HEADER}\n\na,none,1,good", 'Line 3 .* "good" as its score'),
        (f"{HEADER}\na,none,1,inf", "as its score"),
        (f"{HEADER}\na,none,1,85", "--score-range"),
        (f"{HEADER}\na,none,1,0,5", "Line 2 .* more fields"),
        (f'{HEADER},cost\na,none,1,1,"1,250"', "--decimal"),
        (f"{HEADER},steps\na,none,1,1,12.333", "--decimal"),
        (f"{HEADER},episode,format\na,none,1,1,k,2", "newer format"),
        ('{"executor": "a"}\n{"executor":', "Line 2 .* not JSON"),
        ("PK\x03\x04 broken", "not a workbook"),
        ("PAR1 broken", "damaged"),
        ("\0\1\2", "not text"),
    ],
)
def test_a_bad_table_is_refused_with_its_place_and_the_fix(tmp_path, text, message):
    (tmp_path / "t.csv").write_text(text)
    with pytest.raises(InputError, match=message):
        analyze(tmp_path / "t.csv")


def test_a_file_past_the_limit_is_refused_unread(tmp_path):
    with (tmp_path / "t.csv").open("wb") as file:
        file.truncate(1_000_000_001)
    with pytest.raises(InputError, match="limit of 1000 MB"):
        analyze(tmp_path / "t.csv")


def test_a_report_never_overwrites_its_source(tmp_path):
    (tmp_path / "outcomes.csv").write_text(CSV)
    with pytest.raises(InputError, match="would overwrite"):
        analyze(tmp_path / "outcomes.csv", out=tmp_path)
    assert (tmp_path / "outcomes.csv").read_text() == CSV
