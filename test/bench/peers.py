"""pyiceberg's upsert and Spark's MERGE, as the peers of a mirror. The one argument is a job, as JSON, and the reply is printed as JSON.

The engine copies the mirror, as it was before the changes, into a table of its own.
Only reading the file of changes and applying them is timed. It then fails unless its table has the same rows as the mirror.
"""

import json
import os
import re
import sys
import time
from collections.abc import Callable
from pathlib import Path

COLUMNS = ("id", "name", "email", "status", "balance", "updated_at")


def cpu_seconds(pid: int) -> float:
    fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    user, system = int(fields[11]), int(fields[12])
    return (user + system) / os.sysconf("SC_CLK_TCK")


def measure(pid: int, work: Callable[[], object]) -> dict:
    """The peak is that of the whole process so far."""
    cpu, wall = cpu_seconds(pid), time.monotonic()
    work()
    cpu, wall = cpu_seconds(pid) - cpu, time.monotonic() - wall
    peak_kib = re.search(r"VmHWM:\s+(\d+)", Path(f"/proc/{pid}/status").read_text())[1]
    return {"cpuSeconds": cpu, "wallSeconds": wall, "peakMiB": int(peak_kib) / 1024}


def with_pyiceberg(job: dict) -> dict:
    import pyarrow.json
    from pyiceberg.catalog.sql import SqlCatalog
    from pyiceberg.table import StaticTable

    def read(metadata: str) -> pyarrow.Table:
        return StaticTable.from_metadata(metadata).scan(selected_fields=COLUMNS).to_arrow().select(COLUMNS).sort_by("id")

    pyarrow.set_cpu_count(job["threads"])
    catalog = SqlCatalog("peer", uri=f"sqlite:///{job['folder']}/pyiceberg.db", warehouse=f"{job['folder']}/pyiceberg")
    catalog.create_namespace("bench")
    before = read(job["before"])
    table = catalog.create_table("bench.accounts", before.schema)
    table.append(before)

    def upsert() -> None:
        envelope = pyarrow.schema({"after": pyarrow.struct(before.schema)})
        only_after = pyarrow.json.ParseOptions(explicit_schema=envelope, unexpected_field_behavior="ignore")
        records = pyarrow.json.read_json(job["changes"], parse_options=only_after)
        table.upsert(pyarrow.Table.from_struct_array(records["after"]), join_cols=["id"])

    figures = measure(os.getpid(), upsert)
    if not read(table.metadata_location).cast(before.schema).equals(read(job["after"])):
        sys.exit("pyiceberg's rows are not the mirror's")
    return figures


def with_spark(job: dict) -> dict:
    from pyspark.sql import SparkSession

    settings = {
        "spark.driver.host": "127.0.0.1", "spark.driver.bindAddress": "127.0.0.1", "spark.driver.memory": "4g",
        "spark.ui.enabled": "false", "spark.ui.showConsoleProgress": "false", "spark.log.level": "ERROR",
        "spark.local.dir": job["folder"], "spark.sql.warehouse.dir": f"{job['folder']}/spark", "spark.sql.shuffle.partitions": job["threads"],
        "spark.sql.extensions": "org.apache.iceberg.spark.extensions.IcebergSparkSessionExtensions",
        "spark.sql.catalog.peer": "org.apache.iceberg.spark.SparkCatalog",
        "spark.sql.catalog.peer.type": "hadoop", "spark.sql.catalog.peer.warehouse": f"{job['folder']}/spark",
        # Spark would otherwise open a table that is given by its path through Hive.
        "spark.sql.catalog.default_iceberg": "org.apache.iceberg.spark.SparkCatalog",
        "spark.sql.catalog.default_iceberg.type": "hadoop", "spark.sql.catalog.default_iceberg.warehouse": f"{job['folder']}/spark",
    }
    spark = SparkSession.builder.master(f"local[{job['threads']}]").config(map=settings).getOrCreate()
    before, after = (spark.read.format("iceberg").load(job[moment]).select(*COLUMNS) for moment in ("before", "after"))
    before.writeTo("peer.bench.accounts").tableProperty("write.merge.mode", "merge-on-read").create()
    changes = spark.read.schema(f"after {before.schema.simpleString()}").json(job["changes"]).select("after.*")
    changes.createTempView("changes")

    merge = """MERGE INTO peer.bench.accounts USING changes ON accounts.id = changes.id
               WHEN MATCHED THEN UPDATE SET * WHEN NOT MATCHED THEN INSERT *"""
    figures = measure(spark.sparkContext._gateway.proc.pid, lambda: spark.sql(merge))
    merged = spark.table("peer.bench.accounts")
    if merged.count() != after.count() or not merged.exceptAll(after).isEmpty():
        sys.exit("Spark's rows are not the mirror's")
    spark.stop()
    return figures


def main() -> None:
    job = json.loads(sys.argv[1])
    print(json.dumps({"pyiceberg": with_pyiceberg, "Spark": with_spark}[job["engine"]](job)))


main()
