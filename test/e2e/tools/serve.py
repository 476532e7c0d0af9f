"""Serve moto's S3 on a free loopback port, and print the port."""

import logging
import sys
import threading

from moto.server import create_backend_app
from werkzeug.serving import make_server

logging.getLogger("werkzeug").setLevel(logging.ERROR)
server = make_server("127.0.0.1", 0, create_backend_app("s3"), threaded=True)
threading.Thread(target=server.serve_forever, daemon=True).start()
print(server.server_port, flush=True)
# Standard input closes when the tests end, however they end.
sys.stdin.read()
