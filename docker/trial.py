"""Set up, feed and list the emulator of compose.yaml."""

import argparse
import gzip
import os
import time
import uuid
from datetime import datetime, timezone
from typing import Any

import boto3
from botocore.config import Config

STREAM = "enriched"
BUCKET = "archive"
ENRICHED_COLUMNS = 131


def client(service: str) -> Any:
    # The endpoint is required, so that this never reaches a real account. Retries wait for the emulator to start.
    return boto3.client(
        service,
        endpoint_url=os.environ["AWS_ENDPOINT_URL"],
        region_name=os.environ["AWS_REGION"],
        config=Config(retries={"mode": "standard", "max_attempts": 10}, s3={"addressing_style": "path"}),
    )


def setup() -> None:
    client("s3").create_bucket(Bucket=BUCKET)
    kinesis = client("kinesis")
    if STREAM not in kinesis.list_streams()["StreamNames"]:
        kinesis.create_stream(StreamName=STREAM, ShardCount=2)
    print(f"stream {STREAM} and bucket {BUCKET} are ready")


def page_view() -> str:
    now = datetime.now(timezone.utc).strftime("%Y-%m-%d %H:%M:%S.%f")[:-3]
    columns = ["shop", "web", now, now, now, "page_view", str(uuid.uuid4())]
    return "\t".join(columns + [""] * (ENRICHED_COLUMNS - len(columns)))


def feed(seconds: int) -> None:
    """Each second, send 19 events and one record that becomes a bad row."""
    kinesis = client("kinesis")
    for _ in range(seconds):
        records = [page_view() for _ in range(19)] + ["an event with\na line break"]
        entries = [{"Data": record.encode(), "PartitionKey": str(uuid.uuid4())} for record in records]
        kinesis.put_records(StreamName=STREAM, Records=entries)
        time.sleep(1)


def list_objects() -> None:
    s3 = client("s3")
    for page in s3.get_paginator("list_objects_v2").paginate(Bucket=BUCKET):
        for entry in page.get("Contents", []):
            lines = gzip.decompress(s3.get_object(Bucket=BUCKET, Key=entry["Key"])["Body"].read()).count(b"\n")
            print(f"{lines:6} lines  s3://{BUCKET}/{entry['Key']}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("action", choices=["setup", "feed", "list"])
    parser.add_argument("--seconds", type=int, default=600, help="how long to feed")
    arguments = parser.parse_args()
    {"setup": setup, "feed": lambda: feed(arguments.seconds), "list": list_objects}[arguments.action]()
