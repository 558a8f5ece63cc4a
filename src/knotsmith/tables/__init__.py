"""Tables as people save them: the one reader behind every command that takes a CSV file or a workbook."""

from knotsmith.tables.cells import name_key, spelling_key
from knotsmith.tables.reader import read_table
from knotsmith.tables.samples import Samples, read_samples
from knotsmith.tables.table import Table

__all__ = ["Samples", "Table", "name_key", "read_samples", "read_table", "spelling_key"]
