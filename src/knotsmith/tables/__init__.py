"""Tables as people save them: the one reader behind every command that takes a CSV file or a workbook."""

from knotsmith.tables.cells import name_key, spelling_key
from knotsmith.tables.reader import read_table
from knotsmith.tables.samples import SampleColumns, read_samples
from knotsmith.tables.table import DataTable

__all__ = ["DataTable", "SampleColumns", "name_key", "read_samples", "read_table", "spelling_key"]
