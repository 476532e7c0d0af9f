"""DuckDB as a reader of tables, with its iceberg extension or without, and of folders of objects."""

import json
from functools import cache
from importlib.resources import files
from pathlib import Path
from tempfile import TemporaryDirectory

import duckdb
from pyiceberg.table import Table
from pyiceberg.types import IcebergType, ListType, StructType

OPERATORS = {"EQ": "= ?", "GT_EQ": ">= ?", "LT": "< ?", "IS_NULL": "IS NULL"}
# DuckDB knows Iceberg's other types by their own names.
TYPES = {"long": "bigint", "binary": "blob"}

DATABASE = duckdb.connect(config={"threads": 1, "autoinstall_known_extensions": False, "autoload_known_extensions": False})
DATABASE.execute("SET TimeZone = 'UTC'; SET enable_progress_bar = false")


def sql_type(kind: IcebergType) -> str:
    if isinstance(kind, StructType):
        return "STRUCT(" + ", ".join(f'"{field.name}" {sql_type(field.field_type)}' for field in kind.fields) + ")"
    if isinstance(kind, ListType):
        return sql_type(kind.element_type) + "[]"
    return TYPES.get(str(kind), str(kind))


def read(table: Table, where: list[dict]) -> list[dict]:
    """Has pyiceberg list the snapshot's data files. DuckDB reads and filters all of them, finding the columns by field id."""
    columns = ", ".join(
        f"{field.field_id}: {{name: '{field.name}', type: '{sql_type(field.field_type)}', default_value: NULL}}"
        for field in table.schema().fields
    )
    conditions = ['"' + c["column"].replace(".", '"."') + '" ' + OPERATORS[c["op"]] for c in where]
    values = [c["value"] for c in where if c["op"] != "IS_NULL"]
    with TemporaryDirectory() as folder:
        copies = []
        for number, task in enumerate(table.scan().plan_files()):
            if task.delete_files:
                raise NotImplementedError("DuckDB is given no delete files")
            copies.append(f"{folder}/{number}.parquet")
            with table.io.new_input(task.file.file_path).open() as source:
                Path(copies[-1]).write_bytes(source.read())
        if not copies:
            return []
        query = f"FROM read_parquet({copies}, schema = MAP {{{columns}}}) WHERE {' AND '.join(conditions) or 'true'}"
        return DATABASE.execute(query, values).to_arrow_table().to_pylist()


@cache
def load_extensions() -> None:
    for name in ("avro", "httpfs", "iceberg"):
        DATABASE.load_extension(str(files(f"duckdb_extension_{name}") / f"extensions/v{duckdb.__version__}/{name}.duckdb_extension"))


def read_with_extension(table: Table) -> list[dict]:
    """Gives DuckDB only the metadata file, so it finds the data files and applies the delete files itself."""
    load_extensions()
    if endpoint := table.io.properties.get("s3.endpoint"):
        DATABASE.execute(
            f"""CREATE OR REPLACE SECRET files (TYPE s3, ENDPOINT '{endpoint.removeprefix("http://")}', USE_SSL false,
                URL_STYLE 'path', REGION 'us-east-1', KEY_ID 'test', SECRET 'test')"""
        )
    return DATABASE.execute("FROM iceberg_scan(?)", [table.metadata_location]).to_arrow_table().to_pylist()


def read_folders(folder: str) -> list[dict]:
    """Gives each record of the objects below a folder, with the values that its own folders' names hold."""
    rows = DATABASE.execute("FROM read_ndjson_objects(?, hive_partitioning = true)", [f"{folder}/**/*.gz"]).to_arrow_table().to_pylist()
    for row in rows:
        row["record"] = json.loads(row.pop("json"))
    return rows
