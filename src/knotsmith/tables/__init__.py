"""Tables as people save them: the one reader behind every command that takes a CSV file or a workbook.

Reading has four stages, and no later stage feeds back into an earlier one:

1. `formats` turns a file into rows of cells. A workbook's numbers stay numbers.
2. `layout` finds the names and the first row of data among the top rows.
3. `trimming` drops the rows that are not data: blanks, repeated names, totals and footnotes.
4. A `Column` is read as numbers, dates or labels when a caller asks for it, from all its own cells and no others.
"""

from knotsmith.tables.cells import name_key, spelling_key
from knotsmith.tables.dates import date_text, frame_days
from knotsmith.tables.names import place_of
from knotsmith.tables.reader import read_table
from knotsmith.tables.samples import SampleColumns, read_samples
from knotsmith.tables.table import DataTable
from knotsmith.tables.writing import to_csv

__all__ = [
    "DataTable",
    "SampleColumns",
    "date_text",
    "frame_days",
    "name_key",
    "place_of",
    "read_samples",
    "read_table",
    "spelling_key",
    "to_csv",
]
