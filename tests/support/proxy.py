"""A reverse proxy on loopback that serves a panel under a sub-path, with the documented headers."""

import http.client
import threading
from contextlib import closing, contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


@contextmanager
def reverse_proxy(port, prefix):
    """Yields the panel's public address, and a list of the paths requested outside `prefix`."""
    outside = []

    class Handler(BaseHTTPRequestHandler):
        def forward(self):
            if not self.path.startswith(f"{prefix}/"):
                outside.append(self.path)
                return self.send_error(404)
            headers = dict(self.headers) | {
                "X-Forwarded-Host": self.headers["Host"],
                "X-Forwarded-For": self.client_address[0],
                "X-Forwarded-Proto": "http",
                "X-Forwarded-Prefix": prefix,
            }
            body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            with closing(http.client.HTTPConnection("127.0.0.1", port)) as panel:
                with suppress(OSError, http.client.HTTPException):  # either side may hang up
                    panel.request(self.command, self.path.removeprefix(prefix), body, headers)
                    reply = panel.getresponse()
                    self.send_response_only(reply.status)
                    for name, value in reply.getheaders():
                        if name.lower() != "transfer-encoding":
                            self.send_header(name, value)
                    self.end_headers()
                    while chunk := reply.read1():
                        self.wfile.write(chunk)
                return None

        do_GET = do_POST = forward

        def log_message(self, *_):
            pass

    class Server(ThreadingHTTPServer):
        request_queue_size = 100  # Gradio's page asks for many files at once

    with Server(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}{prefix}/", outside
        finally:
            server.shutdown()
