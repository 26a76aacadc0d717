"""A stand-in for an API with a shared secret of its own: python3 orders.py HOST:PORT"""

import sys
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


class Orders(BaseHTTPRequestHandler):
    def do_GET(self):
        # The one change made for Tollbook. It is safe only while nothing but Envoy can reach this port.
        caller = self.headers["x-tollbook-subject-id"]
        if not caller and self.headers["authorization"] == "Bearer old-secret":
            caller = "someone with the old secret"

        if self.path == "/healthz":
            self.answer(200, "healthy")
        elif caller:
            self.answer(200, f"hello, {caller}")
        else:
            self.answer(401, "the API does not know you")

    do_POST = do_GET

    def answer(self, status, text):
        self.send_response(status)
        self.send_header("content-length", str(len(text.encode())))
        self.end_headers()
        self.wfile.write(text.encode())


host, port = sys.argv[1].rsplit(":", 1)
ThreadingHTTPServer((host, int(port)), Orders).serve_forever()
