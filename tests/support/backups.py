import gzip
import json


def read_backup_tables(backup_file):
    """Return the rows of each table in `backup_file`, as dictionaries by column name."""
    tables, columns, rows = {}, [], []
    for line in map(json.loads, gzip.decompress(backup_file.read_bytes()).splitlines()):
        if isinstance(line, list):
            rows.append(dict(zip(columns, line, strict=True)))
        elif "table" in line:
            columns, rows = line["columns"], tables.setdefault(line["table"], [])
    return tables
