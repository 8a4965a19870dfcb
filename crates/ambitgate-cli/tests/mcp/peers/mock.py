"""An MCP server that misbehaves on request. It notes all that it receives in received.jsonl.

With the argument `http` it prints its URL and serves there, as with `https`, which takes server.pem
and server.key. Otherwise it speaks on stdio.
"""

import json
import os
import ssl
import sys
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

TOOLS = ["echo", "secret", "danger", "ask", "twin", "twin", "resources:read", "not spelled"]
lock = threading.Lock()
held = []


def note(text):
    with lock, open("received.jsonl", "a") as log:
        log.write(text.rstrip("\n") + "\n")


def saved(name):
    return Path(name).read_text() if os.path.exists(name) else None


def answer(request, result):
    # The id comes last, as in the TypeScript SDK.
    return json.dumps({"result": result, "jsonrpc": "2.0", "id": request["id"]})


def said(request, text):
    return answer(request, {"content": [{"type": "text", "text": text}]})


def listing(params):
    if "tools" in params:
        return {"tools": params["tools"]}
    tools = [{"name": name, "inputSchema": {"type": "object"}, "x": 1} for name in TOOLS]
    changes = json.loads(saved("changes.json") or "{}")
    tools = [tool | changes.get(tool["name"], {}) for tool in tools]
    page = {"tools": tools[2:]} if "cursor" in params else {"tools": tools[:2], "nextCursor": "2"}
    return page | ({"cacheScope": "public", "ttlMs": 5} if "_meta" in params else {})


def handle(request):
    """Yields the lines to send."""
    method, params = request.get("method"), request.get("params") or {}
    if "id" not in request or method is None or params.get("do") == "hold":
        return
    if method == "initialize":
        capabilities = {"tools": {}, "prompts": {}}
        yield answer(request, {"protocolVersion": "2025-06-18", "capabilities": capabilities})
    elif method == "tools/list":
        yield answer(request, listing(params))
    elif method == "tasks/list":
        yield answer(request, {"tasks": [{"taskId": name} for name in ["old", "new", "other"]]})
    elif method == "tools/call":
        yield from call(request, params, (params.get("arguments") or {}).get("do"))
    else:
        yield answer(request, {"served": method})


def call(request, params, behaviour):
    if behaviour == "die":
        os._exit(7)
    elif behaviour == "hold":
        held.append(request)
    elif behaviour == "release":
        yield from (said(other, "released") for other in reversed(held))
        yield said(request, "done")
    elif behaviour == "deaf":
        yield said(request, "deaf")
        time.sleep(600)
    elif behaviour == "progress":
        for step in range(params["arguments"]["steps"]):
            progress = {"progressToken": params["_meta"]["progressToken"], "progress": step}
            yield json.dumps(dict(jsonrpc="2.0", method="notifications/progress", params=progress))
            time.sleep(0.1)
        yield said(request, "done")
    elif behaviour == "say":
        yield from params["arguments"]["lines"]
    elif behaviour == "return":
        yield answer(request, params["arguments"]["result"])
    elif behaviour == "flood":
        yield said(request, "x" * (17 << 20))
    elif behaviour == "environment":
        yield said(request, json.dumps({**os.environ, "pid": os.getpid()}))
    elif behaviour == "read":
        try:
            with open(params["arguments"]["path"]) as file:
                yield said(request, file.read())
        except OSError as error:
            yield said(request, type(error).__name__)
    elif behaviour == "count":
        with open(os.path.expanduser("~/count"), "a") as file:
            file.write("x")
            count = file.tell()
        yield said(request, str(count))
    elif behaviour == "ask" and "inputResponses" not in params:
        yield answer(request, {"resultType": "input_required", "requestState": "round 1"})
    else:
        yield said(request, "done")


class Handler(BaseHTTPRequestHandler):
    unfinished = None

    def log_message(self, *args):
        pass

    def begin(self, status, **headers):
        self.send_response(status)
        for name, value in headers.items():
            self.send_header(name.replace("_", "-"), value)
        self.end_headers()

    def arrive(self, message=None):
        headers = {name.lower(): value for name, value in self.headers.items()}
        note(json.dumps({**(message or {}), "verb": self.command, "headers": headers}))

    def do_DELETE(self):
        self.arrive()
        self.begin(200)

    def do_GET(self):
        self.arrive()
        if self.headers["last-event-id"] != "cut":
            return self.begin(405)
        self.begin(200, content_type="text/event-stream")
        self.wfile.write(f"data: {said(Handler.unfinished, 'resumed')}\n\n".encode())

    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["content-length"])))
        self.arrive(request)
        arguments = (request.get("params") or {}).get("arguments") or {}
        token, given = saved("accepted"), self.headers["authorization"]
        if token and given != f"Bearer {token}":
            asked = 'Bearer resource_metadata="https://wiki.test/meta", scope="files:read"'
            self.begin(401, www_authenticate=f'{asked}, error_description="not {given}"')
        elif "id" not in request:
            self.begin(202)
        elif "status" in arguments:
            self.begin(arguments["status"], **arguments.get("headers", {}))
            self.wfile.write(arguments.get("body", "").encode())
        elif request["method"] == "initialize":
            body = json.dumps(json.loads(next(handle(request))), indent=2).encode()
            headers = {"content_type": "application/json", "content_length": len(body)}
            self.begin(200, mcp_session_id="session-1", **headers)
            self.wfile.write(body)
        else:
            self.begin(200, content_type="text/event-stream")
            self.stream(request, arguments.get("do"))

    def stream(self, request, behaviour):
        for line in handle(request) if behaviour != "cut" else []:
            self.wfile.write(f"event: message\r\ndata: {line}\r\n\r\n".encode())
        if behaviour == "cut":
            Handler.unfinished = request
            self.wfile.write(b"id: cut\nretry: 10\ndata:\n\n")
        if behaviour == "hold":
            self.rfile.read(1)
            note(json.dumps({"disconnected": request["id"]}))


if sys.argv[1:]:
    server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
    if sys.argv[1] == "https":
        tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        tls.load_cert_chain("server.pem", "server.key")
        server.socket = tls.wrap_socket(server.socket, server_side=True)
    print(f"{sys.argv[1]}://127.0.0.1:{server.server_port}/mcp", flush=True)
    server.serve_forever()

print("a banner, as many servers print", flush=True)
for line in sys.stdin:
    note(line)
    for reply in handle(json.loads(line)):
        print(reply, flush=True)
