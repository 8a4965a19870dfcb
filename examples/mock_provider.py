"""Stands in for Anthropic's API on 127.0.0.1:8000. Its only key is `sk-the-real-key`."""

import json
from http.server import BaseHTTPRequestHandler, HTTPServer


class Provider(BaseHTTPRequestHandler):
    def do_POST(self) -> None:
        self.rfile.read(int(self.headers["content-length"]))
        if self.headers["x-api-key"] != "sk-the-real-key":
            return self.send_error(401)
        answer = {
            "type": "message",
            "content": [{"type": "text", "text": "Hello there"}],
            "usage": {"input_tokens": 100, "output_tokens": 20},
        }
        self.send_response(200)
        self.send_header("content-type", "application/json")
        self.end_headers()
        self.wfile.write(json.dumps(answer).encode())

    def log_message(self, *_: object, **__: object) -> None:
        pass


server = HTTPServer(("127.0.0.1", 8000), Provider)
print("listening on http://127.0.0.1:8000", flush=True)
server.serve_forever()
