import csv
import gzip
import zipfile

import numpy as np
import openpyxl
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from lungfeat.errors import TableError
from lungfeat.tables import as_table, find_column, limits, read_table, write_table
from lungfeat.tables.dates import read_dates
from lungfeat.tables.numbers import decimal_mark, read_numbers

CLEAN = "ID,age,fev1,诊断\n00123,61,2.5,是\n00124,47,,否\nA 7,55,3.25,是\n"
CELLS = [["00123", "61", "2.5", "是"], ["00124", "47", None, "否"], ["A 7", "55", "3.25", "是"]]


def cells(frame):
    return frame.astype(object).where(frame.notna(), None).to_numpy().tolist()


def saved(tmp_path, content, name="table.csv"):
    path = tmp_path / name
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return path


def workbook(tmp_path, **sheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    book.save(tmp_path / "table.xlsx")
    return tmp_path / "table.xlsx"


FORMS = {
    "clean": CLEAN,
    "tabs": CLEAN.replace(",", "\t"),
    "semicolons": CLEAN.replace(",", ";"),
    "pipes": CLEAN.replace(",", "|"),
    "byte-order mark": "\ufeff" + CLEAN,
    "Windows lines": CLEAN.replace("\n", "\r\n"),
    "old Mac lines": CLEAN.replace("\n", "\r"),
    "no last line end": CLEAN.rstrip(),
    "Excel's separator line": "sep=;\n" + CLEAN.replace(",", ";"),
    "title": "Lung study, March\nExported:,2024-03-01\n\n" + CLEAN,
    "padded title": "Lung study,,,\n,,,\n" + CLEAN,
    "headings of groups": "Patient,,Results,\n" + CLEAN,
    "empty rows": "\n" + CLEAN.replace("\n", "\n,,,\n\n"),
    "empty columns": "".join(f",{line},,\n" for line in CLEAN.splitlines()),
    "stray spaces": CLEAN.replace(",", " ,\xa0").replace("\n", " \n"),
    "quotes": "".join('"' + line.replace(",", '", "') + '"\n' for line in CLEAN.splitlines()),
    "repeated header": CLEAN.replace("A 7", "ID,age,fev1,诊断\nA 7"),
    "footnote": CLEAN + "\nFEV1 is in litres\n",
    "a column twice": "".join(f"{line},{line.split(',')[0]}\n" for line in CLEAN.splitlines()),
}


@pytest.mark.parametrize("form", FORMS)
def test_text_forms_read_alike(tmp_path, form):
    frame = read_table(saved(tmp_path, FORMS[form]))
    assert list(frame.columns) == ["ID", "age", "fev1", "诊断"]
    assert cells(frame) == CELLS


def test_packed_files(tmp_path):
    with zipfile.ZipFile(tmp_path / "t.csv.zip", "w") as archive:
        archive.writestr("t.csv", CLEAN)
        archive.writestr("__MACOSX/._t.csv", "")
    assert cells(read_table(tmp_path / "t.csv.zip")) == CELLS
    assert cells(read_table(saved(tmp_path, gzip.compress(CLEAN.encode()), "t.csv.gz"))) == CELLS


def test_sheet_with_a_title_and_typed_cells(tmp_path):
    rows = [["00123", 61, 2.5, "是"], ["00124", 47.0, None, "否"], [], ["A 7", 55, 3.25, "是"]]
    path = workbook(
        tmp_path, About=[["Lung study"]], Data=[["Title"], [], ["ID", " age", "fev1", "诊断"], *rows]
    )
    frame = read_table(path)
    assert cells(frame) == CELLS
    assert list(frame.index) == [4, 5, 7]


def test_merged_cells_count_for_every_row_that_they_span(tmp_path):
    rows = [
        ["ID", "age", "PFT", None, "copd"],
        [None, None, "fev1", "fvc"],
        ["a", 60, 2, 3, 1],
        [None, 61, 2, 3, 1],
    ]
    book = openpyxl.load_workbook(path := workbook(tmp_path, Data=rows))
    for span in ("A1:A2", "B1:B2", "C1:D1", "E1:E2", "A3:A4"):
        book["Data"].merge_cells(span)
    book.save(path)
    frame = read_table(path)
    assert list(frame.columns) == ["ID", "age", "fev1", "fvc", "copd"] and list(frame["ID"]) == ["a", "a"]


def test_several_sheets_are_named_and_can_be_chosen(tmp_path, caplog):
    path = workbook(tmp_path, Train=[["a", "b"], [1, 2]], Test=[["a", "b"], [3, 4]])
    assert cells(read_table(path)) == [["1", "2"]]
    assert "Test" in caplog.text
    assert cells(read_table(f"{path}#test")) == [["3", "4"]]
    with pytest.raises(TableError, match="Train, Test"):
        read_table(f"{path}#other")


def test_parquet_and_dataframes(tmp_path):
    frame = pd.DataFrame({" ID": [" 00123", "7", None], "age": [61, 47, None], "mixed": [True, False, None]})
    before = frame.copy()
    frame.set_index(" ID").to_parquet(tmp_path / "t.parquet")
    for table in (as_table(frame), read_table(tmp_path / "t.parquet")):
        assert list(table.columns) == ["ID", "age", "mixed"]
        assert cells(table) == [["00123", 61, "True"], ["7", 47, "False"]]
    assert frame.equals(before)


def test_numbered_columns_and_row_names_have_a_header(tmp_path):
    frame = read_table(saved(tmp_path, ",0,1,2\na,0.5,0.1,0.2\nb,0.3,0.4,0.6\n"))
    assert list(frame.columns) == ["Unnamed: 0", "0", "1", "2"]


def test_remarks_at_the_side_do_not_move_the_header(tmp_path):
    frame = read_table(saved(tmp_path, "id,sex,age,,\na,m,61,check,this\nb,f,47,,\n"))
    assert list(frame["age"]) == ["61", "47"]


def test_a_manifest_keeps_its_last_path(tmp_path):
    frame = read_table(saved(tmp_path, "Image,Mask\na.nii,m.nii\n\nmy scans/b c.nii\n"))
    assert list(frame["Image"]) == ["a.nii", "my scans/b c.nii"]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("", "empty"),
        (CLEAN.encode("gbk"), "not UTF-8"),
        ("61,2.5,1\n47,3.1,0\n", "names the columns"),
        ("a,b,c\n1,2,3\n1,2,5,3\n4,5,6\n", "row 3 has 4 cells"),
        ("a,b,c\n1,2,3\n4,5,6\n7,8", "row 4 has 2 cells"),
        ('a,b\n1,"x\n2,y\n', "row 2.*quotation"),
        ("a,b,a\n1,2,3\n", "both called 'a'"),
    ],
)
def test_refusals_name_the_file_and_the_cause(tmp_path, content, cause):
    with pytest.raises(TableError, match=f"table.csv.*{cause}"):
        read_table(saved(tmp_path, content))


@pytest.mark.parametrize("name", ["t.xlsx", "t.parquet", "t.csv.gz", "t.zip"])
def test_damaged_files(tmp_path, name):
    with pytest.raises(TableError, match=f"{name} cannot be read"):
        read_table(saved(tmp_path, CLEAN, name))
    with pytest.raises(TableError, match="does not exist"):
        read_table(tmp_path / f"no-{name}")


def test_limits_are_checked_from_headers(tmp_path, monkeypatch):
    book = openpyxl.Workbook()
    book.active["A1"], book.active["XFD1048576"] = "ID", "stray"
    book.save(tmp_path / "far.xlsx")
    with pytest.raises(TableError, match="1,048,576 rows and 16,384 columns"):
        read_table(tmp_path / "far.xlsx")
    text = "a,b\n" + "1,2\n" * 500
    read_table(saved(tmp_path, text)).to_parquet(tmp_path / "t.parquet")
    monkeypatch.setattr(limits, "MAX_ROWS", 100)
    for path in (tmp_path / "table.csv", tmp_path / "t.parquet"):
        with pytest.raises(TableError, match="the limits are 100 rows"):
            read_table(path)
    monkeypatch.setattr(limits, "MAX_BYTES", 1000)
    with pytest.raises(TableError, match="once unpacked"):
        read_table(saved(tmp_path, gzip.compress(text.encode()), "t.csv.gz"))


def test_columns_are_found_in_any_case_and_spacing():
    frame = pd.DataFrame(columns=["Patient ID", "Id", "ID"])
    assert find_column(frame, " patient_id") == "Patient ID"
    assert find_column(frame, "Id") == "Id"
    with pytest.raises(TableError, match="could be any of"):
        find_column(frame, "id")
    with pytest.raises(TableError, match="Did you mean 'Patient ID'"):
        find_column(frame, "patent id")


def numbers(*texts, beside=("1",)):
    column, other = (as_table(pd.DataFrame({"x": list(cells)}))["x"] for cells in (texts, beside))
    return read_numbers(column, decimal_mark(pd.concat([column, other], axis=1)))


@pytest.mark.parametrize(
    ("texts", "beside", "values"),
    [
        (["2,5", "1,234"], ["1"], [2.5, 1.234]),
        (["1,234", "980"], ["2,5"], [1.234, 980]),
        (["1,234", "980"], ["2.5"], [1234, 980]),
        (["1.234", "980"], ["2,5"], [1234, 980]),
        (["1.234", "980"], ["1"], [1.234, 980]),
        (["1.234", "2.5"], ["2,5"], [1.234, 2.5]),
        (["1.234,5", "1 234,5", "1'234.5", "1,234,567"], ["1"], [1234.5, 1234.5, 1234.5, 1234567]),
        (["2,5", "3.5"], ["1"], [2.5, 3.5]),
        (["−3", "+4", "１２", "1E3", ".5"], ["1"], [-3, 4, 12, 1000, 0.5]),
        (["<0.5", ">= 90", "65%", "72 kg"], ["1"], [0.5, 90, 65, 72]),
        (["n/a", "?", "-", "#DIV/0!", "inf", "2"], ["1"], [np.nan] * 5 + [2]),
    ],
)
def test_numbers(texts, beside, values):
    read, cells = numbers(*texts, beside=beside)
    np.testing.assert_array_equal(read, values)
    assert cells is None or not cells["problem"].any()


def test_what_is_no_number_is_named():
    assert "thousands" in numbers("1,234", "980")[1]["problem"].iloc[0]
    problems = numbers("1", "120/80", "1.2.3", "3-4", "1 2", "none")[1]["problem"]
    assert list(problems) == [""] + ["is not a number"] * 5


@pytest.mark.parametrize(("saved_as", "named"), [("utf-16", None), ("utf-8-sig", "gbk"), ("gbk", "gbk")])
def test_a_byte_order_mark_or_else_the_named_encoding(tmp_path, saved_as, named):
    assert cells(read_table(saved(tmp_path, CLEAN.encode(saved_as)), encoding=named)) == CELLS


def test_an_encoding_is_never_guessed(tmp_path):
    path = saved(tmp_path, "smoking,n\nfrüher,1\n".encode("cp1252"))
    assert read_table(path, encoding="cp1252")["smoking"].item() == "früher"
    for named in (None, "morse"):
        with pytest.raises(TableError, match="encoding"):
            read_table(path, encoding=named)


@pytest.mark.parametrize(
    "texts",
    [["2024-03-31", "2024-02-01 10:30"], ["31/03/2024", "1/2/24"], ["3/31/2024", "2/1/2024"], [45382, 20240201],
     ["31 Mar 2024", "2024年2月1日"]],
)  # fmt: skip
def test_dates(texts):
    assert list(read_dates(pd.Series([*texts, "n/a"])).astype(str)) == ["2024-03-31", "2024-02-01", "NaT"]


@pytest.mark.parametrize(("text", "cause"), [("01/02/2024", "day or the month"), ("2024", "not a date")])
def test_dates_that_could_mean_several_days(text, cause):
    with pytest.raises(TableError, match=f"seen, row 0.*{cause}"):
        read_dates(pd.Series([text], name="seen"))


def test_text_never_becomes_a_formula(tmp_path):
    risky = ["=1+1", "+1", "-A1", "@SUM(1)", "\t=1", "'=1"]
    write_table(pd.DataFrame({"=name": risky, "n": [-1.5] * 6}), tmp_path / "out.csv")
    rows = list(csv.reader((tmp_path / "out.csv").read_text().splitlines()))
    assert all(row[0].startswith("'") for row in rows)
    assert rows[1][1] == "-1.5"


@settings(derandomize=True, deadline=None, max_examples=60, database=None)
@given(
    st.lists(st.text("=+-@',;\"\n\t 0a肺", min_size=1).map(str.strip).filter(bool), min_size=1, max_size=5)
)
def test_written_text_reads_back(tmp_path_factory, texts):
    path = tmp_path_factory.getbasetemp() / "round.csv"
    write_table(pd.DataFrame({"=id": texts, "n": range(len(texts))}), path)
    assert list(read_table(path)["=id"]) == texts


def test_an_output_name_is_not_misleading(tmp_path):
    frame = pd.DataFrame({"id": ["007"], "p": [0.5]})
    for name in ("out.tsv", "out.parquet"):
        write_table(frame, tmp_path / name)
        assert read_table(tmp_path / name)["id"].item() == "007"
    with pytest.raises(TableError, match=r"\.csv"):
        write_table(frame, tmp_path / "out.xlsx")
