"""A table that is cut short or has stray bytes in it is read, or gets one of knotsmith's own errors."""

import io
import random
from contextlib import suppress

import numpy as np
import pandas as pd
import pytest

from knotsmith import InputError
from knotsmith.tables import read_samples, read_table

ROWS = "Probe 3\n\nvolts;kelvin\n" + "".join(f"{k},5;{300 - k * k},25\n" for k in range(8))
STRAY = [
    b"",
    b"\0",
    b"\xff\xfe",
    b"\xef\xbb\xbf",
    b"\x81",
    b"1e999",
    b"9" * 400,
    b"nan",
    b"-inf",
    b"True",
    b"2020-01-02",
]
STRAY += [bytes([code]) for code in b'"\r\n\t ,;.#%|-'] + ["−".encode(), "\u2028".encode(), "٣".encode(), b"," * 300]


def workbook():
    stream = io.BytesIO()
    pd.DataFrame({"volts": [0.5, 1.5, 2.5], "kelvin": [300, 290, 270]}).to_excel(stream, index=False)
    return stream.getvalue()


FILES = {
    "semicolons.csv": ROWS.encode,
    "commas.csv": lambda: ROWS.replace(",", ".").replace(";", ",").encode(),
    "spaces.txt": lambda: b"0.5 300\n1.5 290\n2.5 270\n",
    "book.xlsx": workbook,
}


def damaged(data, chance):
    for _ in range(chance.randint(1, 3)):
        start = chance.randrange(len(data) + 1)
        data = data[:start] + chance.choice(STRAY) + data[start + chance.choice([0, 0, 1, 1, 4, len(data)]) :]
    return data


def read(path):
    with suppress(InputError):
        table = read_table(path)
        for name in table.names:
            assert len(table.numbers(name) if table.is_numeric(name) else table.labels(name)) == len(table) > 0
    with suppress(InputError):
        samples = read_samples(path)
        assert np.isfinite([samples.x, samples.y]).all()
        return True
    return False


@pytest.mark.parametrize("name", FILES)
def test_a_damaged_table_is_read_or_gets_a_clear_error(name, tmp_path):
    path, data = tmp_path / name, FILES[name]()
    path.write_bytes(data)
    assert read(path)
    for seed in range(60):
        path.write_bytes(damaged(data, random.Random(seed)))
        read(path)
