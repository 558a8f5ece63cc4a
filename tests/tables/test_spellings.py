"""Random tables, written in each supported spelling, come back with the same numbers under the same names."""

import csv
import io
import random
from dataclasses import dataclass
from datetime import date, timedelta
from decimal import Decimal

import numpy as np
import openpyxl
import pytest

from knotsmith import InputError
from knotsmith.core.spelling import UNSTATED, Spelling
from knotsmith.tables import read_table

NAMES = ["size", "Temp (K)", "unit price", "x1", "Größe", "rate [1/s]", "y", "CO2", "flow_rate", "Volts"]
LABELS = [["red", "blue", "green"], ["New York", "Oslo", "São Paulo"], ["a,b", "c;d", "e|f"], ["Room 5", "Room 12"]]
SEPARATORS = {"commas": ",", "semicolons": ";", "tabs": "\t", "bars": "|", "spaces": " ", "aligned": " "}
DATES = {"%Y-%m-%d": None, "%d/%m/%Y": "dmy", "%m/%d/%Y": "mdy", "%d.%m.%Y": None, "%d-%b-%Y": None}


@dataclass
class Written:
    names: list[str]
    columns: list[list]  # Decimals, dates or labels, with None for a gap
    spelling: Spelling  # what settles any doubt


def random_column(chance, rows, kind):
    if kind == "labels":
        return chance.choices(chance.choice(LABELS), k=rows)
    if kind == "dates":
        return [date(2020, 1, 1) + timedelta(chance.randrange(1500)) for _ in range(rows)]
    places, top = chance.choice([0, 0, 1, 2, 3, 3, 6]), chance.choice([5, 100, 999, 5000, 10**7])
    low = chance.choice([0, 1, -top])
    column = [Decimal(chance.randint(low * 10**places, top * 10**places)).scaleb(-places) for _ in range(rows)]
    if rows > 4 and chance.random() < 0.2:
        column[chance.randrange(rows)] = None
    return column


def write(chance, path, form):
    rows, width = chance.choice([1, 2, 3, 8, 30]), chance.randint(2, 5)
    kinds = ["numbers", *chance.choices(["numbers", "labels", "dates"], [5, 2, 1], k=width - 1)]
    chance.shuffle(kinds)
    columns = [random_column(chance, rows, kind) for kind in kinds]
    header = chance.sample(NAMES, width) if form == "arff" or chance.random() < 0.7 else None
    names = header or [f"column {n + 1}" for n in range(width)]
    title = [["Measurements, second series" if header else "Measurements"], []] if chance.random() < 0.3 else []
    if form == "workbook":
        book = openpyxl.Workbook()
        for row in [*title, *[header] * bool(header), *zip(*columns, strict=True)]:
            book.active.append([float(cell) if isinstance(cell, Decimal) else cell for cell in row])
        book.save(path)
        return Written(names, columns, UNSTATED)

    decimal = "." if form in ("commas", "arff") else chance.choice(".,")
    # Outside files with semicolons, a column of nothing but 1.234 has decimal points by convention.
    grouped = form != "arff" and (decimal == "." or form == "semicolons") and chance.random() < 0.3
    gap = chance.choice(["?"] if form == "arff" else ["NA", "?"] if form in ("spaces", "aligned") else ["", "NA"])
    dates = chance.choice(list(DATES))

    def spelt(cell):
        if isinstance(cell, Decimal):
            return f"{cell:{',f' if grouped else 'f'}}".translate(str.maketrans(".,", ",.") if decimal == "," else {})
        return gap if cell is None else cell.strftime(dates) if isinstance(cell, date) else cell

    body = [[spelt(cell) for cell in row] for row in zip(*columns, strict=True)]
    if form == "arff":
        lines = ["% made up", "@relation test", *(f"@attribute '{name}' string" for name in names), "@data"]
        lines += [",".join(f"'{cell}'" if cell[0].isalpha() else cell for cell in row) for row in body]
    else:
        table = [header] * bool(header) + body
        if form == "aligned":
            lines = ["".join(f"{cell:>20}" for cell in row) for row in table]
        else:
            text = io.StringIO()
            csv.writer(text, delimiter=SEPARATORS[form], quoting=chance.choice([0, 0, csv.QUOTE_ALL])).writerows(table)
            lines = text.getvalue().splitlines()
        lines = ["".join(row) for row in title] + ["# made up"] * (bool(header) and chance.random() < 0.2) + lines
    end = chance.choice(["\n", "\r\n"])
    path.write_bytes((end.join(lines) + end).encode(chance.choice(["utf-8", "utf-8-sig", "utf-16", "cp1252"])))
    separator = {" ": "space", "\t": "tab"}.get(SEPARATORS.get(form), SEPARATORS.get(form))
    return Written(
        names,
        columns,
        Spelling(decimal=decimal, dates=DATES[dates], separator=separator, **({} if header else {"no_header": True})),
    )


def assert_reads_back(path, written, **options):
    table = read_table(path, **options)
    assert table.names == written.names
    for name, column in zip(written.names, written.columns, strict=True):
        if any(isinstance(cell, str) for cell in column):
            assert not table.is_numeric(name)
            assert list(table.labels(name)) == column
        else:
            days = [(cell - date(1899, 12, 30)).days if isinstance(cell, date) else cell for cell in column]
            assert table.is_numeric(name)
            np.testing.assert_array_equal(table.numbers(name), [np.nan if x is None else float(x) for x in days])


def check(seed, form, folder):
    """Whether the table was read without options. If it was not, the refusal names one, and options then settle it."""
    chance, path = random.Random(f"{form} {seed}"), folder / ("t.xlsx" if form == "workbook" else "t.txt")
    written = write(chance, path, form)
    expected = chance.sample(written.names, chance.choice([0, 1]))
    refusal = ""
    try:
        assert_reads_back(path, written, expected=expected)
    except InputError as error:
        refusal = str(error)
    if refusal:
        assert " --" in refusal
        assert_reads_back(path, written, expected=expected, spelling=written.spelling)
    return not refusal


@pytest.mark.parametrize("form", [*SEPARATORS, "arff", "workbook"])
def test_a_random_table_reads_back_the_same_or_is_refused_with_the_option_that_settles_it(form, tmp_path):
    seeds = range(30 if form == "workbook" else 120)
    assert np.mean([check(seed, form, tmp_path) for seed in seeds]) > 0.6
