"""Runs a command in a network namespace that holds only a scripted model, on its loopback.

    python3 model.py SESSION.json REPORT.json COMMAND...

The model makes one tool call for each of the session's steps, and then says its last words. It
knows how far a conversation has come from the number of tool results in the request.
"""

import ctypes
import fcntl
import json
import os
import socket
import ssl
import struct
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

CLONE_NEWUSER, CLONE_NEWNET = 0x10000000, 0x40000000
SIOCSIFFLAGS, IFF_UP = 0x8914, 1
INPUT_TOKENS, OUTPUT_TOKENS = 100, 10

session = json.loads(Path(sys.argv[1]).read_text())
report = {"results": [], "requests": []}


def isolate():
    user, group = os.getuid(), os.getgid()
    if ctypes.CDLL(None, use_errno=True).unshare(CLONE_NEWUSER | CLONE_NEWNET):
        raise OSError(ctypes.get_errno(), "cannot make a network namespace")
    Path("/proc/self/setgroups").write_text("deny")
    Path("/proc/self/uid_map").write_text(f"{user} {user} 1")
    Path("/proc/self/gid_map").write_text(f"{group} {group} 1")
    with socket.socket() as control:
        fcntl.ioctl(control, SIOCSIFFLAGS, struct.pack("16sH22x", b"lo", IFF_UP))


def next_step(body, results):
    """A request that offers no tool is the client's own aside, such as one for a title."""
    if not body.get("tools"):
        return None
    if len(results) > len(report["results"]):
        report["results"] = [it if isinstance(it, str) else json.dumps(it) for it in results]
    steps = session["steps"]
    return {**steps[len(results)], "id": f"call_{len(results)}"} if steps[len(results) :] else None


def anthropic(body):
    """The whole answer, and the events that stream it."""
    lists = [it["content"] for it in body["messages"] if isinstance(it["content"], list)]
    results = [it.get("content", "") for each in lists for it in each if "tool_use_id" in it]
    if step := next_step(body, results):
        opening = {"type": "tool_use", "id": step["id"], "name": step["tool"], "input": {}}
        whole, reason = {**opening, "input": step["input"]}, "tool_use"
        delta = {"type": "input_json_delta", "partial_json": json.dumps(step["input"])}
    else:
        opening = {"type": "text", "text": ""}
        whole, reason = {**opening, "text": session["done"]}, "end_turn"
        delta = {"type": "text_delta", "text": session["done"]}
    usage = {"input_tokens": INPUT_TOKENS, "output_tokens": OUTPUT_TOKENS}
    head = {"type": "message", "role": "assistant", "model": body["model"]}
    head["id"] = f"msg_{len(report['requests'])}"
    begun = {**head, "content": [], "usage": {**usage, "output_tokens": 1}}
    return {**head, "content": [whole], "stop_reason": reason, "usage": usage}, [
        {"type": "message_start", "message": begun},
        {"type": "content_block_start", "index": 0, "content_block": opening},
        {"type": "content_block_delta", "index": 0, "delta": delta},
        {"type": "content_block_stop", "index": 0},
        {
            "type": "message_delta",
            "delta": {"stop_reason": reason},
            "usage": {"output_tokens": OUTPUT_TOKENS},
        },
        {"type": "message_stop"},
    ]


def openai(body):
    step = next_step(body, [it["output"] for it in body["input"] if "output" in it])
    if step is None:
        words = {"type": "output_text", "text": session["done"]}
        item = {"type": "message", "role": "assistant", "content": [words]}
    else:
        item = {"call_id": step["id"], "name": step["tool"]}
        if isinstance(step["input"], str):
            item.update(type="custom_tool_call", input=step["input"])
        else:
            item.update(type="function_call", arguments=json.dumps(step["input"]))
    usage = {"input_tokens": INPUT_TOKENS, "output_tokens": OUTPUT_TOKENS}
    usage["total_tokens"] = INPUT_TOKENS + OUTPUT_TOKENS
    head = {"id": f"resp_{len(report['requests'])}", "model": body["model"]}
    whole = {**head, "output": [item], "usage": usage}
    return whole, [
        {"type": "response.created", "response": head},
        {"type": "response.output_item.done", "item": item},
        {"type": "response.completed", "response": whole},
    ]


def gemini(body):
    answers = [it.get("functionResponse") for turn in body["contents"] for it in turn["parts"]]
    step = next_step(body, [it["response"] for it in answers if it])
    call = step and {"functionCall": {"name": step["tool"], "args": step["input"]}}
    content = {"role": "model", "parts": [call or {"text": session["done"]}]}
    usage = {"promptTokenCount": INPUT_TOKENS, "candidatesTokenCount": OUTPUT_TOKENS}
    usage["totalTokenCount"] = INPUT_TOKENS + OUTPUT_TOKENS
    whole = {"candidates": [{"content": content, "finishReason": "STOP"}], "usageMetadata": usage}
    return whole, [whole]


def as_event(event):
    name = f"event: {event['type']}\n" if "type" in event else ""
    return f"{name}data: {json.dumps(event)}\n\n"


class Model(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    routes = (("/messages", anthropic), ("/responses", openai), ("generatecontent", gemini))

    def read_body(self):
        if "transfer-encoding" not in self.headers:
            return self.rfile.read(int(self.headers.get("content-length", "0")))
        chunks = []
        while not chunks or chunks[-1]:
            chunks.append(self.rfile.read(int(self.rfile.readline(), 16) + 2)[:-2])
        return b"".join(chunks)

    def answer(self):
        body, path = self.read_body(), self.path.split("?")[0].lower()
        headers = {name.lower(): value for name, value in self.headers.items()}
        keys = [headers.get(name, "") for name in ("x-api-key", "x-goog-api-key", "authorization")]
        provider = next((it for ending, it in self.routes if path.endswith(ending)), None)
        status, kind, text = 200, "application/json", '{"error": {"message": "refused"}}'
        if provider is None or self.command != "POST":
            status = 404
        elif session["key"] not in [key.removeprefix("Bearer ") for key in keys]:
            status = 401
        else:
            body = json.loads(body)
            whole, events = provider(body)
            text = json.dumps(whole)
            if body.get("stream") or "stream" in path:
                kind, text = "text/event-stream", "".join(map(as_event, events))
        seen = {"path": self.path, "headers": headers, "status": status}
        seen["input_tokens"] = INPUT_TOKENS if status == 200 else 0
        seen["output_tokens"] = OUTPUT_TOKENS if status == 200 else 0
        report["requests"].append({**seen, "body": body if status == 200 else None})
        self.send_response(status)
        self.send_header("content-type", kind)
        self.send_header("content-length", str(len(text)))
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(text.encode())

    do_GET = do_HEAD = do_POST = answer

    def log_message(self, *_):
        pass


isolate()
server = ThreadingHTTPServer(("127.0.0.1", session["port"]), Model)
if session["tls"]:
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(*session["tls"])
    server.socket = context.wrap_socket(server.socket, server_side=True)
threading.Thread(target=server.serve_forever, daemon=True).start()
status = subprocess.run(sys.argv[3:], check=False, timeout=300).returncode
Path(sys.argv[2]).write_text(json.dumps(report))
sys.exit(status)
