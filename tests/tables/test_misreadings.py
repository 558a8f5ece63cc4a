"""Small files that invite a wrong reading, each with its right value."""

import datetime

import numpy as np
import openpyxl
import pytest

from knotsmith import InputError
from knotsmith.core.spelling import Spelling
from knotsmith.tables import read_samples, read_table


@pytest.fixture
def saved(tmp_path):
    def save(text):
        (tmp_path / "table.csv").write_text(text)
        return tmp_path / "table.csv"

    return save


@pytest.fixture
def workbook(tmp_path):
    def save(hidden=(), **sheets):
        book = openpyxl.Workbook()
        book.remove(book.active)
        for name, rows in sheets.items():
            sheet = book.create_sheet(name)
            sheet.sheet_state = "hidden" if name in hidden else "visible"
            for row in rows:
                sheet.append(row)
        book.active = next(n for n, name in enumerate(sheets) if name not in hidden)
        book.save(tmp_path / "book.xlsx")
        return tmp_path / "book.xlsx"

    return save


def contents(table):
    """Each column as a list, with None for a gap."""
    columns = {name: (table.numbers if table.is_numeric(name) else table.labels)(name) for name in table.names}
    return {name: [cell if cell == cell else None for cell in column.tolist()] for name, column in columns.items()}


def test_a_cell_of_one_column_never_changes_how_another_is_read(saved):
    path = saved('volts,kelvin,note\n1.125,273.150,ok\n2.250,280.400,"1,2"\n3.375,291.825,ok')
    samples = read_samples(path, ["volts", "kelvin"])
    assert (samples.x.tolist(), samples.y.tolist()) == ([1.125, 2.25, 3.375], [273.15, 280.4, 291.825])
    assert contents(read_table(saved("a;b\n1,5;2.5\n2,25;3.75\n"))) == {"a": [1.5, 2.25], "b": [2.5, 3.75]}


@pytest.mark.parametrize("separator", [";", "\t", "|"])
@pytest.mark.parametrize("first", [600, -1000])
def test_a_doubtful_mark_is_found_in_any_row(saved, separator, first):
    lines = [f"{code:,}".replace(",", ".") + f"{separator}2,5" for code in [*range(max(first, -999), 1000), 1000, 1001]]
    path = saved(f"adc{separator}ohms\n" + "\n".join(lines))
    with pytest.raises(InputError, match=f"row {len(lines)}: in column 'adc', '1.000' could .* --decimal"):
        read_samples(path)
    assert read_samples(path, spelling=Spelling(decimal=",")).x[-3:].tolist() == [999, 1000, 1001]


def test_one_slip_does_not_multiply_its_column_by_a_thousand(saved):
    with pytest.raises(InputError, match="--decimal"):
        read_samples(saved('x,y\n1.125,1\n"2,5",2\n3.375,3\n'))


def test_a_workbooks_numbers_stay_as_typed(workbook):
    rows = [["volts", "kelvin", "notes"], [1.125, 273.155, "3,5"], [2.127, "280,5", None], [1e-17 / 3, 291, True]]
    samples = read_samples(workbook(data=rows), ["volts", "kelvin"])
    np.testing.assert_allclose([samples.x, samples.y], [[1.125, 2.127, 1e-17 / 3], [273.155, 280.5, 291]], rtol=1e-15)


def test_a_workbooks_error_is_refused_with_its_cell(workbook):
    table = read_table(workbook(data=[["x", "y", "z"], [1, 2, 1], [2, "#DIV/0!", "#N/A"], [3, "#DIV/0!", 3]]))
    assert table.is_numeric("y")
    with pytest.raises(InputError, match=r"cell B3.*'#DIV/0!'"):
        table.numbers("y")
    np.testing.assert_array_equal(table.numbers("z"), [1, np.nan, 3])


def test_a_hidden_sheet_is_read_only_when_it_is_asked_for(workbook):
    path = workbook(old=[["x", "y"], *[[9, 9]] * 9], new=[["x", "y"], [1, 2], [3, 4]], hidden=["old"])
    samples = read_samples(path)
    assert samples.x.tolist() == [1, 3]
    assert "'new'. To read another, give --sheet" in samples.notes[0]
    assert len(read_samples(path, spelling=Spelling(sheet="Old")).x) == 9
    with pytest.raises(InputError, match="Did you mean 'new'"):
        read_table(path, spelling=Spelling(sheet="nwe"))


@pytest.mark.parametrize("options", [{}, {"delimiter": ",", "fmt": "%g"}, {"comments": "% "}, {"comments": "#"}])
@pytest.mark.parametrize("columns", [["Volts", "Temp"], ["2", "1"]])
def test_numpys_commented_header_names_the_columns_below_it(tmp_path, options, columns):
    header = options.get("delimiter", " ").join(["Temp", "Volts", "Upper"])
    np.savetxt(tmp_path / "t.txt", [[300, 0.5, 7], [310, 0.25, 8]], header=header, **options)
    samples = read_samples(tmp_path / "t.txt", columns)
    assert (samples.x.tolist(), samples.y.tolist()) == ([0.5, 0.25], [300, 310])


@pytest.mark.parametrize("gap", ["   ", " ", "\t"])
def test_names_with_spaces_stand_over_their_columns(saved, gap):
    names = ["Temp (K)", "Volts (V)", "Slope (mV/K)"]
    table = read_table(saved(gap.join(names) + "\n   1.4   1.69   -13.1\n  10.0   1.42   -28.7\n"))
    assert contents(table) == dict(zip(names, [[1.4, 10], [1.69, 1.42], [-13.1, -28.7]], strict=True))


@pytest.mark.parametrize(
    "text", ["# x y\n1\t2\n3\t4", "x y\n1\t2\n3\t4", "# x y\n1,2\n3,4", "x    y\n(K)  (V)\n---  ---\n1    2\n3    4"]
)
def test_names_typed_by_hand_are_found(saved, text):
    assert contents(read_table(saved(text))) == {"x": [1, 3], "y": [2, 4]}


@pytest.mark.parametrize("text", ["1\t2\t\t3\n4\t5\t6\n7\t8\t9", "1,2\n3,4,5\n6,7\n8,9", "x,y\n1,5,2,5\n2,5,3,5"])
def test_a_stray_separator_is_refused_since_the_cells_after_it_would_shift(saved, text):
    with pytest.raises(InputError, match="more cells"):
        read_table(saved(text))


def test_names_that_cannot_be_matched_to_spaced_columns_are_refused(saved):
    with pytest.raises(InputError, match="4 names stand over 3 columns"):
        read_samples(saved("Air Temp Volts Slope\n1 2 3\n4 5 6\n"), ["Temp", "Volts"])


def test_a_number_in_place_of_a_name_is_the_columns_place(saved):
    samples = read_samples(saved("5,6,7,8\n1,2,9,4\n3,4,1,2\n"), ["1", "4"])
    assert (samples.x.tolist(), samples.y.tolist()) == ([5, 1, 3], [8, 4, 2])


def test_the_names_that_pandas_gives_an_array_are_neither_taken_nor_dropped_on_a_guess(saved):
    path = saved("0,1,2\n0.5,1.5,2.5\n3.5,4.5,5.5\n")
    with pytest.raises(InputError, match="--header-row 1 or --no-header"):
        read_samples(path, ["1", "2"])
    assert read_samples(path, ["1", "2"], spelling=Spelling(header_row=1)).x.tolist() == [1.5, 4.5]
    assert read_samples(path, ["1", "2"], spelling=Spelling(no_header=True)).x.tolist() == [0, 0.5, 3.5]


@pytest.mark.parametrize(
    ("text", "columns"),
    [
        ("1 2 3\n4 ? 6\n7 8 9\n", [[1, 4, 7], [2, None, 8], [3, 6, 9]]),
        ("1 red 3\n4 blue 6\n7 red 9\n", [[1, 4, 7], ["red", "blue", "red"], [3, 6, 9]]),
        ('18.0   8\t"ford torino"\n15.0   6\t"fiat 128"\n', [[18, 15], [8, 6], ["ford torino", "fiat 128"]]),
        ("1.5   New York   3\n2.5   Oslo       4\n", [[1.5, 2.5], ["New York", "Oslo"], [3, 4]]),
        ("1,5 2,5\n3,5 4,5\n", [[1.5, 3.5], [2.5, 4.5]]),
        ("2,?,5,7", [[2], [None], [5], [7]]),
        (",2,,7\n,3,,8\n", [[None, None], [2, 3], [None, None], [7, 8]]),
        ("red,?\nblue,2\nred,3\n", [["red", "blue", "red"], [None, 2, 3]]),
        ("red,a\nblue,b\nred,b\nblue,a\n", [["red", "blue", "red", "blue"], ["a", "b", "b", "a"]]),
        ("1,2\n,NA\n\n3,4\n", [[1, None, 3], [2, None, 4]]),
    ],
)
def test_without_a_header_every_row_is_read_and_every_column_keeps_its_place(saved, text, columns):
    assert contents(read_table(saved(text))) == {f"column {n}": column for n, column in enumerate(columns, 1)}


def test_a_gap_between_blanks_is_refused_since_the_cells_after_it_would_shift(saved):
    with pytest.raises(InputError, match="row 3: fewer cells"):
        read_table(saved("a   b   c\n1   2   3\n4       6\n7   8   9\n"))


def test_labels_without_a_header_can_be_declared_so(saved):
    path = saved("tan,c\nred,a\nblue,b\n")
    assert "--no-header" in read_table(path).notes[0]
    assert contents(read_table(path, spelling=Spelling(no_header=True)))["column 1"] == ["tan", "red", "blue"]


def test_arff_is_read(saved):
    text = (
        "% Weather, made up\n@RELATION weather\n\n@attribute 'wind speed' real\n@ATTRIBUTE sky {sunny, 'rain, hail'}\n"
        "@data\n% first, second, third\n1.125, sunny\n?,'rain, hail'\n3,?\n%\n"
    )
    table = read_table(saved(text))
    assert contents(table) == {"wind speed": [1.125, None, 3], "sky": ["sunny", "rain, hail", None]}
    assert table.rows.tolist() == [8, 9, 10]


@pytest.mark.parametrize("units", ["-,-,", ",,text", "-,,", "[-],[V],"])
def test_a_row_of_units_without_words_is_skipped_with_a_note(saved, units):
    samples = read_samples(saved(f"x,y,remark\n{units}\n1,2,ok\n3,4,ok\n"))
    assert samples.x.tolist() == [1, 3]
    assert samples.notes == ["Row 2 holds no numbers, and was skipped as a row of units."]


def test_a_datasheets_column_may_stop_before_the_table_does(saved):
    samples = read_samples(saved("T,R1,R2\n-55,NA,9\n-40,5,8\n0,4,7\n25,3,6\n150,,5\n"), ["T", "R1"])
    assert (samples.x.tolist(), samples.rows.tolist()) == ([-40, 0, 25], [3, 4, 5])
    assert "Rows 3 to 5 were used" in samples.notes[0]


@pytest.mark.parametrize("text", ["x,y\n{},1\n", "x;y\n{};1\n", "x,y\n{} m,1\n"])
@pytest.mark.parametrize("number", ["0.00000000000000012345678", "0.1234567890123456789", "2.2250738585072014e-308"])
def test_every_digit_is_read(saved, text, number):
    cell = number.replace(".", ",") if ";" in text else number
    assert read_table(saved(text.format(cell))).numbers("x")[0] == float(number)


@pytest.mark.parametrize(
    "cells",
    [
        ("2024-01-31", "2024-03-01T18:00:00"),
        ("2024-01-31T01:00+01:00", "2024-03-01 18:00:00Z"),
        ("2024/1/31", "2024/03/01 18:00"),
        ("31/01/2024", "01/03/2024 18:00"),
        ("1/31/24", "3/1/24 6:00 PM"),
        ("31.01.2024", "1.3.2024 18:00:00"),
        ("31-Jan-24", "March 1, 2024 18:00"),
        ("45322", "45352.75"),
    ],
)
def test_dates_are_a_spreadsheets_day_numbers(saved, cells):
    table = read_table(saved("when\tn\n{}\t1\n{}\t2\n".format(*cells)))
    assert contents(table)["when"] == [45322, 45352.75]


def test_a_workbooks_dates_are_the_same_numbers(workbook):
    rows = [["when", "n"], [datetime.date(2024, 1, 31), 1], [datetime.datetime(2024, 3, 1, 18), 2]]
    assert contents(read_table(workbook(data=rows)))["when"] == [45322, 45352.75]


def test_dates_in_an_unknown_order_are_refused_until_it_is_given(saved):
    path = saved("when,n\n01/02/2024,1\n01/03/2024,2\n")
    with pytest.raises(InputError, match="--dates dmy"):
        read_table(path).numbers("when")
    steps = [np.diff(read_table(path, spelling=Spelling(dates=order)).numbers("when")) for order in ("dmy", "mdy")]
    assert steps == [29, 1]


def test_versions_and_ratios_are_not_dates(saved):
    table = read_table(saved("version,mix\n1.2.10,1:10\n1.3.1,1:20\n2.1.12,1:100\n"))
    assert not any(map(table.is_numeric, table.names))


@pytest.mark.parametrize(
    "text",
    [
        "x,y\n1,2\nx,y\n3,4\n",
        'x,y\n1,2\n# the probe, a 5" one, was moved\n3,4\n',
        "x,y\n1,2\n3,4\n\nSource: made up\n",
        "x y\n1 2\n3 4\n\nSource\n",
        "x,y\n1,2\n3,4\nSum,6\nMean,3\n",
        "| x | y |\n|---|---|\n| 1 | 2 |\n| 3 | 4 |\n",
    ],
)
def test_rows_that_are_not_data_are_skipped_with_a_note(saved, text):
    table = read_table(saved(text))
    assert contents(table) == {"x": [1, 3], "y": [2, 4]}
    assert table.notes


def test_a_line_inside_a_quoted_cell_is_no_comment(saved):
    assert contents(read_table(saved('n,text\n1,"a\n# b"\n2,c\n'))) == {"n": [1, 2], "text": ["a\n# b", "c"]}


@pytest.mark.parametrize("cells", [["12 kg", "5 kg"], ["New York", "La Paz"], ["2024-01-31 12:00"], ["#f80", "#0a0"]])
def test_a_single_column_stays_one(saved, cells):
    table = read_table(saved("\n".join(["only", *cells])), expected=["only"])
    assert (table.names, len(table)) == (["only"], len(cells))


def test_a_hexadecimal_code_is_not_a_zero_with_a_unit(tmp_path):
    (tmp_path / "t.csv").write_text("code,v\n0x10,1\n0xff,2\n0xff,3\n0xff,4\n")
    assert list(read_table(tmp_path / "t.csv").labels("code")) == ["0x10", "0xff", "0xff", "0xff"]
