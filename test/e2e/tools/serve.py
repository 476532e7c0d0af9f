"""Serve moto's S3 and Glue on one free loopback port, and print the port."""

import logging
import sys
import threading
from collections.abc import Callable, Iterable

from moto.server import create_backend_app
from werkzeug.serving import make_server

s3, glue = create_backend_app("s3"), create_backend_app("glue")


def dispatch(request: dict, respond: Callable) -> Iterable[bytes]:
    service = glue if request.get("HTTP_X_AMZ_TARGET", "").startswith("AWSGlue.") else s3
    return service(request, respond)


logging.getLogger("werkzeug").setLevel(logging.ERROR)
server = make_server("127.0.0.1", 0, dispatch, threaded=True)
threading.Thread(target=server.serve_forever, daemon=True).start()
print(server.server_port, flush=True)
# Standard input closes when the tests end, however they end.
sys.stdin.read()
