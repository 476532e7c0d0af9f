"""pyiceberg, as a reader and as another engine that changes tables. A scan also has DuckDB read the table.

Each line of standard input is a JSON request: an action, a catalog's properties, a table, and the action's arguments.
Each gets one line of JSON in reply.
"""

import base64
import json
import sys
import traceback
from collections import Counter
from datetime import date, datetime
from decimal import Decimal
from functools import cache

import pyarrow.compute
from pyiceberg import expressions
from pyiceberg.catalog import Catalog, load_catalog
from pyiceberg.schema import Schema
from pyiceberg.table import Table
from pyiceberg.transforms import parse_transform
from pyiceberg.types import StringType

import duck

OPERATIONS = {"EQ": expressions.EqualTo, "GT_EQ": expressions.GreaterThanOrEqual, "LT": expressions.LessThan}


def describe(table: Table) -> dict:
    schema, current = table.schema(), table.current_snapshot()
    return {
        "metadata": table.metadata_location,
        "format": table.format_version,
        "columns": [f"{field.name} {field.field_type}{' required' if field.required else ''}" for field in schema.fields],
        "partitioning": [f"{field.transform} {schema.find_column_name(field.source_id)}" for field in table.spec().fields],
        "snapshots": [snapshot.snapshot_id for snapshot in table.snapshots()],
        "current": current and current.snapshot_id,
    }


def comparable(value: object) -> object:
    """Leaves null fields out, and makes text of an integer that a double would round."""
    if isinstance(value, dict):
        return {name: comparable(field) for name, field in value.items() if field is not None}
    if isinstance(value, list):
        return [comparable(element) for element in value]
    return str(value) if isinstance(value, int) and abs(value) > 2**53 else value


def scan(table: Table, where: list[dict] | None = None, extension: bool = False) -> dict:
    row_filter = expressions.AlwaysTrue()
    for condition in where or []:
        column, op = condition["column"], condition["op"]
        row_filter &= expressions.IsNull(column) if op == "IS_NULL" else OPERATIONS[op](column, condition["value"])
    query = table.scan(row_filter)
    rows = comparable(query.to_arrow().to_pylist())
    duckdb_rows = comparable(duck.read_with_extension(table) if extension else duck.read(table, where or []))
    return {"metadata": table.metadata_location, "files": len(list(query.plan_files())), "rows": rows, "duckdb": duckdb_rows}


def pyiceberg_rows(table: Table) -> dict:
    return {"rows": comparable(table.scan().to_arrow().to_pylist())}


def contents(table: Table) -> dict:
    """Counts the current snapshot's files by what they hold: DATA, POSITION_DELETES or EQUALITY_DELETES."""
    manifests = table.current_snapshot().manifests(table.io)
    return Counter(entry.data_file.content.name for manifest in manifests for entry in manifest.fetch_manifest_entry(table.io))


def rewrite(table: Table) -> None:
    table.overwrite(table.scan().to_arrow())


def optimize(table: Table) -> None:
    """Rewrites the rows as Athena does, which keeps only the milliseconds of a timestamp."""
    rows = table.scan().to_arrow()
    place = rows.schema.get_field_index("load_tstamp")
    stamps = pyarrow.compute.floor_temporal(rows.column(place), unit="millisecond")
    table.overwrite(rows.set_column(place, rows.schema.field(place), stamps))


def empty(table: Table) -> None:
    table.overwrite(table.scan().to_arrow().slice(0, 0))


def expire(table: Table) -> None:
    current = table.current_snapshot().snapshot_id
    table.maintenance.expire_snapshots().by_ids([s.snapshot_id for s in table.snapshots() if s.snapshot_id != current]).commit()


def add_column(table: Table, column: str) -> None:
    with table.update_schema() as update:
        update.add_column(column, StringType())
        update.move_first(column)


def repartition(table: Table, transform: str, column: str) -> None:
    with table.update_spec() as update:
        for field in table.spec().fields:
            update.remove_field(field.name)
        update.add_field(column, parse_transform(transform))


def roll_back(table: Table, snapshot: int) -> None:
    table.manage_snapshots().rollback_to_snapshot(snapshot).commit()


ALL = (describe, scan, pyiceberg_rows, contents, rewrite, optimize, empty, expire, add_column, repartition, roll_back)
ACTIONS = {action.__name__: action for action in ALL}


@cache
def open_catalog(properties: str) -> Catalog:
    return load_catalog("local", **json.loads(properties))


def answer(action: str, catalog: dict, table: str, **arguments: object) -> dict:
    if action == "folders":
        return {"rows": duck.read_folders(**arguments)}
    opened = open_catalog(json.dumps(catalog))
    if action == "create":
        opened.create_namespace_if_not_exists(table.rpartition(".")[0])
        return describe(opened.create_table(table, Schema.model_validate({"fields": arguments["fields"]})))
    return ACTIONS[action](opened.load_table(table), **arguments) or {}


def plain(value: date | Decimal | bytes) -> str:
    if isinstance(value, datetime):
        return value.isoformat(timespec="microseconds")
    if isinstance(value, Decimal):
        return format(value, "f")
    return base64.b64encode(value).decode() if isinstance(value, bytes) else str(value)


for line in sys.stdin.buffer:
    try:
        reply = answer(**json.loads(line))
    except Exception:  # the test that asked reports it, and the others go on
        reply = {"error": traceback.format_exc()}
    print(json.dumps(reply, default=plain), flush=True)
