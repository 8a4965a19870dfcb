"""What a shared server stands on: PostgreSQL behind it, and TLS with a path prefix in front."""

import contextlib
import http.client
import http.server
import os
import socket
import ssl
import subprocess
import tempfile
import threading
from collections.abc import Iterator
from pathlib import Path

ROOT = Path(__file__).resolve().parents[4]
TOOLS = Path(os.environ.get("AMBITGATE_TEST_TOOLS", ROOT / ".tools"))
NOBODY = 65_534
PREFIX = "/tools/ambitgate"


class Deployment:
    """One certificate serves both the database and the front."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.certificate, self.key = folder / "data/server.crt", folder / "data/server.key"
        with socket.create_server(("127.0.0.1", 0)) as probe:
            self.port = probe.getsockname()[1]

    @classmethod
    @contextlib.contextmanager
    def started(cls) -> Iterator["Deployment"]:
        with tempfile.TemporaryDirectory() as folder:
            if os.geteuid() == 0:
                os.chown(folder, NOBODY, NOBODY)
            self = cls(Path(folder))
            self._run("initdb -D data -U postgres -A trust -E UTF8 --no-locale --no-sync")
            self._run(
                "openssl req -x509 -config /dev/null -newkey ec -pkeyopt ec_paramgen_curve:P-256"
                " -noenc -subj /CN=test -addext subjectAltName=IP:127.0.0.1"
                f" -keyout {self.key} -out {self.certificate}"
            )
            options = f"-h 127.0.0.1 -p {self.port} -k '' -c ssl=on"
            self._run("pg_ctl start -D data --timeout=300 -l log -o", options)
            try:
                yield self
            finally:
                self._run("pg_ctl stop -D data -m immediate")

    def empty_database(self) -> str:
        """Its URL. Emptying the one database is far quicker than making another."""
        tls = f"sslmode=verify-full&sslrootcert={self.certificate}"
        url = f"postgres://postgres@127.0.0.1:{self.port}/postgres?{tls}"
        drop = "SET client_min_messages = warning; DROP SCHEMA IF EXISTS ambitgate CASCADE"
        self._run("psql -X -d", url, "-c", drop)
        return url

    @contextlib.contextmanager
    def front(self, url: str) -> Iterator[str]:
        """A reverse proxy for the server at `url`. Yields the address that people are given."""
        tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        tls.load_cert_chain(self.certificate, self.key)
        handler = type("Handler", (Forwarder,), {"upstream": url.removeprefix("http://")})
        with serving(handler, tls) as port:
            yield f"https://127.0.0.1:{port}{PREFIX}"

    def _run(self, line: str, *more: str) -> None:
        program, *args = line.split()
        command = [(TOOLS / "postgres").resolve() / "bin" / program, *args, *more]
        # The server refuses to run as root.
        user = NOBODY if os.geteuid() == 0 else None
        quiet = {"stdout": subprocess.DEVNULL, "env": {"HOME": str(self.folder)}}
        subprocess.run(command, cwd=self.folder, user=user, check=True, **quiet)


class Handler(http.server.BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def body(self) -> bytes:
        return self.rfile.read(int(self.headers.get("content-length", 0)))

    def reply(self, status: int, body: bytes = b"", *headers: tuple[str, str]) -> None:
        self.send_response_only(status)
        for name, value in {**dict(headers), "content-length": str(len(body))}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body)

    def handle(self) -> None:
        # A browser drops connections as it likes.
        with contextlib.suppress(OSError):
            super().handle()


class Forwarder(Handler):
    upstream: str

    def do_GET(self) -> None:
        body = self.body()
        if self.path == PREFIX:
            return self.reply(308, b"", ("location", f"{PREFIX}/"))
        if not self.path.startswith(f"{PREFIX}/"):
            return self.reply(404)
        with contextlib.closing(http.client.HTTPConnection(self.upstream)) as server:
            try:
                server.request(self.command, self.path[len(PREFIX) :], body, dict(self.headers))
                answer = server.getresponse()
                reply = (answer.status, answer.read(), *answer.getheaders())
            except (OSError, http.client.HTTPException):
                reply = (502,)
        self.reply(*reply)

    do_POST = do_GET


@contextlib.contextmanager
def serving(handler: type[Handler], tls: ssl.SSLContext | None = None) -> Iterator[int]:
    """Yields the port, on loopback."""
    threaded = type("Server", (http.server.ThreadingHTTPServer,), {"request_queue_size": 64})
    with threaded(("127.0.0.1", 0), handler) as server:
        if tls:
            server.socket = tls.wrap_socket(server.socket, True, do_handshake_on_connect=False)
        threading.Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
        try:
            yield server.server_port
        finally:
            server.shutdown()
