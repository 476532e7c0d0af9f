"""Serve moto's S3 and Glue on one free loopback port, and print the port."""

import io
import logging
import sys
import threading
from collections.abc import Callable, Iterable

from moto.server import create_backend_app
from werkzeug.serving import make_server
from werkzeug.wsgi import get_input_stream

s3, glue = create_backend_app("s3"), create_backend_app("glue")
# moto looks for a key and then writes it, so two conditional writes could both win. S3 lets only one.
conditional_write = threading.Lock()


def dispatch(request: dict, respond: Callable) -> Iterable[bytes]:
    service = glue if request.get("HTTP_X_AMZ_TARGET", "").startswith("AWSGlue.") else s3
    if "HTTP_IF_NONE_MATCH" not in request:
        return service(request, respond)
    # The body comes first, or a frozen client would hold the lock.
    request["wsgi.input"] = io.BytesIO(get_input_stream(request).read())
    with conditional_write:
        return service(request, respond)


logging.getLogger("werkzeug").setLevel(logging.ERROR)
server = make_server("127.0.0.1", 0, dispatch, threaded=True)
threading.Thread(target=server.serve_forever, daemon=True).start()
print(server.server_port, flush=True)
# Standard input closes when the tests end, however they end.
sys.stdin.read()
