import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from knotsmith import InputError
from knotsmith.core.spelling import Spelling
from knotsmith.tables import read_samples, read_table

CLEAN = "size_m,colour,price\n1.5,red,1200.5\n-2.25,blå,30\n3,red,4.75\n4,blå,5\n"
SEMICOLONS = CLEAN.replace(",", ";").replace(".", ",")
SAVED = {
    "clean": CLEAN,
    "semicolons and decimal commas": SEMICOLONS,
    "thousands points": SEMICOLONS.replace("1200", "1.200"),
    "thousands spaces": SEMICOLONS.replace("1200", "1\u00a0200"),
    "thousands commas": CLEAN.replace("1200.5", '"1,200.5"'),
    "tabs": CLEAN.replace(",", "\t"),
    "spaces after commas": CLEAN.replace(",", ", "),
    "byte-order mark": CLEAN.encode("utf-8-sig"),
    "utf-16": CLEAN.encode("utf-16"),
    "windows code page": CLEAN.encode("cp1252"),
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "blank rows": "\n" + CLEAN.replace("\n", "\n\n  \n") + ",,\n",
    "title": "Prices, by size\n\n" + CLEAN,
    "padded title": "Prices;;\n;;\n" + SEMICOLONS,
    "title that is the target's name": "Price\n" + CLEAN,
    "comments": "# Exported: today, at noon\n" + CLEAN + "# end\n",
    "separator hint": "sep=;\n" + SEMICOLONS,
    "code fence": f"```csv\n{CLEAN}```\n",
    "group names": "Details,,Values\n" + CLEAN,
    "units row": CLEAN.replace("price\n", "price\nm,,EUR\n"),
    "totals": CLEAN + "Total,,1240.25\n",
    "trailing separator": CLEAN.replace("\n", ",\n"),
    "names as words": CLEAN.replace("size_m,colour,price", "Size M ,COLOUR,Price"),
    "minus sign": CLEAN.replace("-", "−"),
    "brackets": CLEAN.replace("-2.25", "(2.25)"),
    "unit in each cell": "size_m,colour,price\n1.5 m,red,$1200.5\n-2.25 m,blå,$30\n3 m,red,$4.75\n4m,blå,$5\n",
    "unnamed index": ",size_m,colour,price\n0,1.5,red,1200.5\n1,-2.25,blå,30\n2,3,red,4.75\n3,4,blå,5\n",
}


@pytest.fixture
def saved(tmp_path):
    def save(content, name="table.csv"):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return tmp_path / name

    return save


def assert_clean(table):
    assert len(table.names) == 3
    assert table.numbers(table.find("size_m")).tolist() == [1.5, -2.25, 3, 4]
    assert table.numbers(table.find("price")).tolist() == [1200.5, 30, 4.75, 5]
    assert list(table.labels(table.find("colour"))) == ["red", "blå", "red", "blå"]
    assert [table.is_numeric(name) for name in table.names] == [True, False, True]


@pytest.mark.parametrize("expected", [(), ("price",)])
@pytest.mark.parametrize("way", SAVED)
def test_a_table_reads_the_same_however_it_was_saved(saved, way, expected):
    assert_clean(read_table(saved(SAVED[way]), expected=expected))


def test_a_workbook_reads_like_its_csv(saved, tmp_path):
    with pd.ExcelWriter(tmp_path / "book.xlsx") as book:
        pd.DataFrame({"about": ["nothing"]}).to_excel(book, sheet_name="Notes")
        pd.read_csv(saved(CLEAN)).to_excel(book, sheet_name="Data", index=False, startrow=2, startcol=1)
    table = read_table(tmp_path / "book.xlsx")
    assert_clean(table)
    assert table.rows.tolist() == [4, 5, 6, 7]
    assert "'Data'" in table.notes[0]


@pytest.mark.parametrize("cell", ["about 3", "#DIV/0!", "inf", "3 cm", "1e999", "3..5", "10²"])
@pytest.mark.parametrize("row", [4, 6])
def test_a_stray_cell_among_numbers_is_named_with_its_row(saved, cell, row):
    lines = ["Title", "", "size,colour", "1,red", "2,blue", "4,red", "5,blue"]
    lines[row - 1] = f"{cell},red"
    table = read_table(saved("\n".join(lines)), expected=["colour"])
    assert table.is_numeric("size")
    with pytest.raises(InputError, match=f"row {row}: column 'size'"):
        table.numbers("size")


def test_missing_markers_are_missing_only_among_numbers(saved):
    table = read_table(saved("a,region\n1,NA\nn/a,EU\n,None\nNULL,\n5,NA\n"))
    np.testing.assert_array_equal(table.numbers("a"), [1, np.nan, np.nan, np.nan, 5])
    assert table.labels("region").value_counts().to_dict() == {"EU": 1, "NA": 2, "None": 1}


def test_stray_spellings_join_the_commonest_and_are_reported(saved):
    table = read_table(saved("n,c\n1,red\n2,Red\n3,red\n4, red.\n5,a\n6,A\n"))
    assert list(table.labels("c")) == ["red"] * 4 + ["a", "A"]
    assert "'Red' as 'red'" in table.notes[0]
    assert "Red" in table.labels("c", exact=True)


def test_a_row_of_missing_values_is_not_a_blank_row(saved):
    assert read_table(saved("a,b\n1,2\nNA,NA\n\n3,4\n")).rows.tolist() == [2, 3, 5]


def test_expected_names_settle_the_separator_and_a_commented_header(saved):
    table = read_table(saved("# size,tags\n1,a;b\n2,c;d\n3,m²;e\n"), expected=["size"])
    assert table.numbers(table.find("size")).tolist() == [1, 2, 3]
    assert table.labels("tags")[2] == "m²;e"


def test_ordinals_are_labels(saved):
    assert not read_table(saved("n,class\n1,1st\n2,2nd\n3,3rd\n4,1st\n")).is_numeric("class")


@pytest.mark.parametrize(("cell", "point", "comma"), [("1,234", 1234, 1.234), ("1.234", 1.234, 1234)])
def test_a_doubtful_decimal_mark_is_refused_until_named(saved, cell, point, comma):
    path = saved(f"a;b\n{cell};1\n5;2\n")
    with pytest.raises(InputError, match="--decimal"):
        read_table(path).numbers("a")
    assert read_table(path, spelling=Spelling(decimal=".")).numbers("a")[0] == point
    assert read_table(path, spelling=Spelling(decimal=",")).numbers("a")[0] == comma


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "is empty"),
        ("a,b\n", "no rows of data"),
        ("a,a\n1,2\n", "2 columns named 'a'"),
        ("a,b\n1,2\n3,4,5\n6,7\n", "row 3: more cells"),
        ("a,b\n" + "1,2\n" * 400 + "3,4,5\n", "row 402: more cells"),
        ('a,b\n1,2\n3,4\n5,"6\n7,8\n', "row 4: a quotation mark"),
        (b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR", "not a text table"),
    ],
)
def test_a_broken_table_is_refused_with_the_cause(saved, content, message):
    with pytest.raises(InputError, match=message):
        read_table(saved(content))


def test_a_missing_file_or_column_is_named(saved):
    with pytest.raises(InputError, match="Cannot open the table nowhere"):
        read_table("nowhere")
    with pytest.raises(InputError, match="Cannot read the workbook"):
        read_table(saved(CLEAN, "book.xlsx"))
    with pytest.raises(InputError, match="Did you mean 'price'"):
        read_table(saved(CLEAN)).find("prize")


@pytest.mark.parametrize(
    "content",
    [
        "-10,55.25\n0,32.5\n25,10\n",
        "-10;55,25\n0;32,5\n25;10\n",
        "# x y\n  -10   55.25\n 0 32.5\n25 10 \n",
        "Thermistor\n\n-10,55.25\n0,32.5\n25,10\n",
        "Model,NTC\nBeta,3950\n\nT,R\n°C,kΩ\n-10,55.25\n0,32.5\n25,10\n",
        "T (°C)\tR\tremark\n-10\t55.25\tcold\n0\t32.5\t\n25\t10\troom\n".encode("cp1252"),
    ],
)
def test_samples_read_with_or_without_a_header(saved, content):
    samples = read_samples(saved(content))
    assert samples.x.tolist() == [-10, 0, 25]
    assert samples.y.tolist() == [55.25, 32.5, 10]


def test_samples_from_a_wider_table_need_their_columns_named(saved):
    path = saved("a,b,c\n1,2,3\n4,5,6\n")
    with pytest.raises(InputError, match="--columns"):
        read_samples(path)
    samples = read_samples(path, ["C", "a"])
    assert (samples.x.tolist(), samples.y.tolist(), samples.rows.tolist()) == ([3, 6], [1, 4], [2, 3])


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("x,y\n1,2\n3,\n5,6\n", "row 3: column 'y' has no value"),
        ("1,2\n3,\n5,6\n7,8\n", "row 2: column 'column 2' has no value"),
        ("about 1,2\n3,4\n5,6\n", "neither column names nor two numbers"),
    ],
)
def test_a_faulty_sample_is_never_dropped(saved, content, message):
    with pytest.raises(InputError, match=message):
        read_samples(saved(content))


@given(st.text('ab12.,;"\t \n\n#-', max_size=60))
def test_any_text_gives_a_table_or_a_clear_error(tmp_path_factory, text):
    path = tmp_path_factory.getbasetemp() / "any.csv"
    path.write_text(text)
    try:
        table = read_table(path)
        columns = [table.numbers(n) if table.is_numeric(n) else table.labels(n) for n in table.names]
    except InputError:
        return
    assert all(len(column) == len(table) > 0 for column in columns)
