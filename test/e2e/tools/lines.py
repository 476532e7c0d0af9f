"""Prints the lines of some objects of JSON records, as DuckDB reads them."""

import sys

from duck import DATABASE

for (line,) in DATABASE.execute("SELECT json FROM read_ndjson_objects(?)", [sys.argv[1:]]).fetchall():
    print(line)
