"""seaweed.py WEED BUCKET: serve SeaweedFS on loopback with one table bucket, and print its S3 and Iceberg REST ports."""

import json
import random
import socket
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import boto3
from botocore.config import Config
from botocore.exceptions import BotoCoreError, ClientError

HOST = "127.0.0.1"
PARTS = ("master", "volume", "filer", "s3")
PORT_FLAGS = [f"{part}.port{grpc}" for part in PARTS for grpc in ("", ".grpc")] + ["s3.port.iceberg"]
IDENTITY = {
    "name": "test",
    "credentials": [{"accessKey": "test", "secretKey": "test"}],
    "actions": ["Admin", "Read", "Write", "List", "Tagging"],
}


def free_ports() -> dict[str, int]:
    """SeaweedFS cannot choose its own. These lie below the range that the kernel hands out, so they stay free."""
    free = []
    for port in random.sample(range(20000, 30000), 100):
        with socket.socket() as probe:
            try:
                probe.bind((HOST, port))
            except OSError:
                continue
            free.append(port)
    return dict(zip(PORT_FLAGS, free))


def create_bucket(weed: subprocess.Popen, port: int, bucket: str) -> None:
    """Return once an object can be stored, which is later than the port opens."""
    s3, s3tables = (
        boto3.client(
            service, endpoint_url=f"http://{HOST}:{port}", region_name="us-east-1", aws_access_key_id="test",
            aws_secret_access_key="test", config=Config(retries={"total_max_attempts": 1}, read_timeout=20),
        )
        for service in ("s3", "s3tables")
    )
    deadline = time.monotonic() + 80
    for step in (
        lambda: s3tables.create_table_bucket(name=bucket),
        lambda: s3.put_object(Bucket=bucket, Key="probe/probe/data/probe.parquet", Body=b"x" * 4096),
    ):
        while True:
            try:
                step()
                break
            except (BotoCoreError, ClientError):
                if weed.poll() is not None or time.monotonic() > deadline:
                    raise
                time.sleep(0.2)


def serve(program: str, bucket: str, folder: Path) -> None:
    ports = free_ports()
    (folder / "s3.json").write_text(json.dumps({"identities": [IDENTITY]}))
    flags = ports | {
        # By default it listens on the machine's outside address.
        "ip": HOST, "ip.bind": HOST, "master.telemetry": "false", "master.peers": "none",
        "dir": folder, "master.volumeSizeLimitMB": 128, "volume.max": 100, "volume.minFreeSpace": "100MiB",
        "filer": "true", "filer.localSocket": folder / "filer.sock",
        "s3": "true", "s3.localSocket": folder / "s3.sock", "s3.config": folder / "s3.json",
    }
    with open(folder / "log", "wb") as log:
        weed = subprocess.Popen(
            [program, f"-logdir={folder}", "server", *(f"-{name}={value}" for name, value in flags.items())],
            cwd=folder, env={"HOME": str(folder), "TMPDIR": str(folder)}, stdin=subprocess.DEVNULL, stdout=log, stderr=log,
        )
    try:
        create_bucket(weed, ports["s3.port"], bucket)
        print(ports["s3.port"], ports["s3.port.iceberg"], flush=True)
        # Standard input closes when the tests end, however they end.
        sys.stdin.read()
    except (BotoCoreError, ClientError):
        sys.stderr.write((folder / "log").read_text()[-4000:])
        raise
    finally:
        weed.kill()
        weed.wait()
        # No flag moves these.
        for part in PARTS:
            Path(f"/tmp/seaweedfs-{part}-grpc-{ports[f'{part}.port.grpc']}.sock").unlink(missing_ok=True)


with tempfile.TemporaryDirectory(prefix="seaweed") as scratch:
    serve(sys.argv[1], sys.argv[2], Path(scratch))
