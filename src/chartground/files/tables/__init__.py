"""The one table reader: delimited text, JSON Lines and Parquet, as people really save them.

`read_rows` gives a table row by row. `database.open_database` scans tables larger than memory.
"""

from chartground.files.tables.finding import find_table
from chartground.files.tables.rows import Row, read_rows

__all__ = ["Row", "find_table", "read_rows"]
