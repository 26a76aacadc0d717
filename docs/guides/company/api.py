"""A stand-in API with no auth code. It says who the gate told it is calling."""

import sys
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


class Api(BaseHTTPRequestHandler):
    def do_GET(self):
        caller = f"{self.headers['x-tollbook-subject-type']}:{self.headers['x-tollbook-subject-id']}"
        body = f"{caller} as {self.headers['x-tollbook-role']}".encode()
        self.send_response(200)
        self.send_header("content-length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    do_DELETE = do_GET


host, port = sys.argv[1].split(":")
ThreadingHTTPServer((host, int(port)), Api).serve_forever()
