"""Small HTTP servers on loopback."""

import json
import threading
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def do_GET(self):
        self.body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        self.server.requests.append(self)
        self.close_connection = True
        with suppress(ConnectionError):
            self.server.answer(self)

    do_POST = do_GET

    def log_message(self, *_):
        pass

    def start(self, status=200, content_type="text/event-stream", **headers):
        self.send_response(status)
        for name, value in {
            "Content-Type": content_type,
            "Transfer-Encoding": "chunked",
            **headers,
        }.items():
            self.send_header(name, value)
        self.end_headers()

    def send(self, data, times=1):
        """One HTTP chunk, or many alike. An empty one ends the body."""
        self.wfile.write(b"%x\r\n%s\r\n" % (len(data), data) * times)

    def reply(self, body, status=200, content_type="application/json", **headers):
        self.start(status, content_type, **headers)
        self.send(body if isinstance(body, bytes) else json.dumps(body).encode())
        self.send(b"")


@contextmanager
def serving(answer):
    server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
    server.answer, server.requests = answer, []
    server.url = f"http://127.0.0.1:{server.server_port}"
    thread = threading.Thread(target=server.serve_forever, args=(0.01,))
    thread.start()
    try:
        yield server
    finally:
        server.shutdown()
        server.server_close()
        thread.join()
