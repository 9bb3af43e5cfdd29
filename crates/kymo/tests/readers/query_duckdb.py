"""query_duckdb.py QUERY...: prints each query's rows as one line of JSON."""

import json
import sys

import duckdb

for query in sys.argv[1:]:
    result = duckdb.sql(query)
    print(json.dumps([dict(zip(result.columns, row, strict=True)) for row in result.fetchall()]))
