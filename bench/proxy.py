"""The egress proxy on loopback: tunnels against squid, and credentials against nono."""

import contextlib
import json
import os
import socket
import statistics
import subprocess
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

from harness import ROOT, ambitgate, medians, peer, report, rust_bench, seconds

ROUNDS = 7
# It logs each connection, without syncing, and checks no password.
SQUID = """
http_port 127.0.0.1:{port}
acl server dst -n 127.0.0.1
http_access allow server
http_access deny all
cache deny all
access_log stdio:{folder}/access.log buffer-size=64KB
cache_log {folder}/cache.log
pid_filename none
pinger_enable off
netdb_filename none
visible_hostname localhost
shutdown_lifetime 0 seconds
mime_table {root}/usr/share/squid/mime.conf
icon_directory {root}/usr/share/squid/icons
error_directory {root}/usr/share/squid-langpack/en
err_page_stylesheet {root}/etc/squid/errorpage.css
unlinkd_program {root}/usr/lib/squid/unlinkd
logfile_daemon {root}/usr/lib/squid/log_file_daemon
"""
KEY = "the-real-key-0123456789"
# It accepts only the real key. The SSI filter drops the length, so the events are streamed.
NGINX = """
daemon off;
master_process off;
pid {folder}/nginx.pid;
events {{}}
http {{
    access_log off;
    keepalive_requests 100000000;
    {temporary}
    server {{
        listen 127.0.0.1:{port} ssl;
        ssl_certificate {folder}/server.pem;
        ssl_certificate_key {folder}/server.key;
        if ($http_x_api_key != "{key}") {{ return 401; }}
        location / {{ return 200 '{{"ok": true}}'; }}
        location /v1/messages {{
            ssi on;
            ssi_types *;
            default_type text/event-stream;
            return 200 'data: {{"usage": {{"input_tokens": 9, "output_tokens": 9}}}}\\n\\n{stop}';
        }}
    }}
}}
"""
CREDENTIALS = """
credentials.api = { env = "KEY", hosts = ["127.0.0.1"] }
credentials.model = { env = "KEY", hosts = ["127.0.0.1"], meter = "anthropic" }
"""


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return int(listener.getsockname()[1])


@contextlib.contextmanager
def serving(command: list[str | Path], port: int, **variables: str) -> Iterator[None]:
    with subprocess.Popen(command, env=os.environ | variables, stdout=subprocess.DEVNULL) as server:
        try:
            while server.poll() is None:
                with socket.socket() as probe:
                    if probe.connect_ex(("127.0.0.1", port)) == 0:
                        break
                time.sleep(0.05)
            yield
        finally:
            server.terminate()


def squid(folder: Path, port: int) -> contextlib.AbstractContextManager[None]:
    root, settings = peer("squid"), folder / "squid.conf"
    settings.write_text(SQUID.format(port=port, folder=folder, root=root))
    # Started by root, it writes its logs as another user.
    folder.chmod(0o1777)
    libraries = ":".join(map(str, root.glob("usr/lib/*-linux-gnu")))
    return serving([root / "usr/sbin/squid", "-N", "-f", settings], port, LD_LIBRARY_PATH=libraries)


def nginx(folder: Path, port: int) -> contextlib.AbstractContextManager[None]:
    """Its certificate is for 127.0.0.1, from the authority in `ca.pem`."""
    request = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2"
    for options in (
        "-subj /CN=authority -keyout ca.key -out ca.pem",
        "-subj /CN=server -keyout server.key -out server.pem -CA ca.pem -CAkey ca.key"
        " -addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=CA:FALSE",
    ):
        subprocess.run(f"{request} {options}".split(), cwd=folder, check=True, capture_output=True)
    kinds = ("client_body", "proxy", "fastcgi", "scgi", "uwsgi")
    temporary = " ".join(f"{kind}_temp_path {folder};" for kind in kinds)
    stop, settings = r'data: {"type": "message_stop"}\n\n', folder / "nginx.conf"
    settings.write_text(
        NGINX.format(port=port, folder=folder, key=KEY, temporary=temporary, stop=stop)
    )
    # Started by root, it looks for a group `nobody`, which Debian lacks.
    user = ["-g", "user root;"] if os.geteuid() == 0 else []
    return serving([peer("nginx") / "sbin/nginx", "-e", "stderr", "-c", settings, *user], port)


def nono(folder: Path, port: int, server: int) -> contextlib.AbstractContextManager[None]:
    """Its usual way: a reverse proxy at `/api`, with no TLS on the client's side.

    It closes the client's connection after each answer.
    """
    route = {
        "upstream": f"https://127.0.0.1:{server}",
        "credential_key": "env://KEY",
        "env_var": "KEY",
        "inject_header": "x-api-key",
        "tls_ca": str(folder / "ca.pem"),
    }
    network = {"credentials": ["api"], "custom_credentials": {"api": route}}
    profile = folder / "nono.json"
    profile.write_text(json.dumps({"meta": {"name": "bench"}, "network": network}))
    command: list[str | Path] = [peer("nono") / "bin/nono", "proxy", "--profile", profile]
    command += ["--port", str(port), "--pass", "session-token"]
    return serving(command, port, KEY=KEY, HOME=str(folder), NONO_NO_UPDATE_CHECK="1")


class Home:
    """A home whose policy allows one port on this machine."""

    def __init__(self, folder: Path, port: int, policy: str = "") -> None:
        self.command: list[str | Path] = [ambitgate(), "--home", folder / "home"]
        self.manifest = folder / "agent.json"
        self.run("init")
        providers = f'providers = ["http://127.0.0.1:{port}"]'
        (folder / "home/policy.toml").write_text(providers + policy)

    def run(self, *args: str | Path) -> str:
        return subprocess.check_output([*self.command, *args], text=True).strip()

    def lease(self, *tools: str) -> tuple[str, str]:
        manifest = json.loads((ROOT / "examples/agent.json").read_text())
        manifest["allow"]["hosts"] = ["127.0.0.1"]
        manifest["allow"]["tools"] += tools
        manifest["budget"] = {"tokens": 10**9}
        self.manifest.write_text(json.dumps(manifest))
        lease = self.run("lease", "issue", self.manifest, "--quiet")
        return lease, self.run("lease", "token", lease)


def time_to_close(home: Home, server: int, proxy: int) -> float:
    """From the start of `lease revoke` until an open tunnel has closed."""
    lease, token = home.lease()
    with (
        socket.create_server(("127.0.0.1", server)),
        socket.create_connection(("127.0.0.1", proxy)) as client,
    ):
        head = f"CONNECT 127.0.0.1:{server} HTTP/1.1\r\nProxy-Authorization: Bearer {token}\r\n\r\n"
        client.sendall(head.encode())
        assert client.recv(512).startswith(b"HTTP/1.1 200")
        start = time.perf_counter()
        home.run("lease", "revoke", lease, "--reason", "benchmark")
        assert client.recv(1) == b""
        return time.perf_counter() - start


def in_turns(bench: str, routes: list[list[str]]) -> list[float]:
    """The median for each route. They take turns, so that noise falls on all alike."""
    rounds = [[rust_bench(bench, *route) for route in routes] for _ in range(ROUNDS)]
    return [statistics.median(column) for column in zip(*rounds, strict=True)]


def rates(mode: str, server: int, routes: list[int | str], token: str) -> list[float]:
    return in_turns("proxy_load", [[mode, str(server), str(route), token] for route in routes])


def tunnels() -> None:
    server, our_port, squid_port = free_port(), free_port(), free_port()
    with tempfile.TemporaryDirectory() as name:
        home = Home(Path(name), server)
        proxy = [*home.command, "proxy", "--direct", "--listen", f"127.0.0.1:{our_port}"]
        with serving(proxy, our_port), squid(Path(name), squid_port):
            routes: list[int | str] = [our_port, squid_port, "direct"]
            _, token = home.lease()
            ours, theirs, direct = rates("connects", server, routes, token)
            other = f"squid {theirs:,.0f}; no proxy {direct:,.0f}"
            what = "Proxy: CONNECTs a second, 16 clients"
            report(what, f"{ours:,.0f}", other, ours / theirs, at_least=2)
            ours, theirs, direct = (rate / 1e9 for rate in rates("stream", server, routes, token))
            other = f"squid {theirs:.2f} GB/s; no proxy {direct:.2f} GB/s"
            report("Proxy: one stream", f"{ours:.2f} GB/s", other, ours / theirs, at_least=2)
            slowest = max(time_to_close(home, server, our_port) for _ in range(10))
            what = "Proxy: revocation to a closed tunnel, slowest of 10"
            report(what, seconds(slowest), "1 s", slowest, at_most=1)


def credentials() -> None:
    server, our_port, nono_port = free_port(), free_port(), free_port()
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        home, roots, bundle = (
            Home(folder, server, CREDENTIALS),
            folder / "ca.pem",
            folder / "bundle",
        )
        proxy = [*home.command, "proxy", "--direct", "--listen", f"127.0.0.1:{our_port}"]

        def request(line: str, key: str, body: str = "") -> str:
            fields = f"Host: 127.0.0.1:{server}\r\nX-Api-Key: {key}\r\nContent-Length: {len(body)}"
            return f"{line} HTTP/1.1\r\n{fields}\r\n\r\n{body}"

        def ours(credential: str, line: str, body: str = "") -> list[str]:
            _, token = home.lease(f"credential:{credential}")
            field = f"Proxy-Authorization: Bearer {token}"
            connect = f"CONNECT 127.0.0.1:{server} HTTP/1.1\r\n{field}\r\n\r\n"
            stand_in = f"ambitgate-stand-in-for-{credential}-0000000000000000"
            return [str(our_port), connect, str(bundle), request(line, stand_in, body)]

        def direct(line: str, body: str = "") -> list[str]:
            return [str(server), "", str(roots), request(line, KEY, body)]

        with (
            nginx(folder, server),
            serving([*proxy, "--ca-file", bundle], our_port, KEY=KEY, SSL_CERT_FILE=str(roots)),
            nono(folder, nono_port, server),
        ):
            reverse = ["reopened", str(nono_port), "", "", request("GET /api/", "session-token")]
            routes = [["kept", *ours("api", "GET /")], reverse, ["kept", *direct("GET /")]]
            rate, theirs, bare = in_turns("credential_load", routes)
            what = "Proxy: requests a second with a credential, TLS, 32 connections"
            other = f"nono {theirs:,.0f}; no proxy {bare:,.0f}"
            report(what, f"{rate:,.0f}", other, rate / theirs, at_least=2)

            call = "POST /v1/messages", json.dumps({"model": "m", "max_tokens": 99, "stream": True})
            routes = [ours("model", *call), direct(*call)]
            time_, bare = in_turns("credential_load", [["first_byte", *it] for it in routes])
            append = durable_append(folder)
            what = "Proxy: added to a metered stream's first byte"
            other = f"append and fdatasync: {seconds(append)}"
            report(what, seconds(time_ - bare), other, (time_ - bare) / append, at_most=3)


def durable_append(folder: Path) -> float:
    with (folder / "appended").open("ab", buffering=0) as file:

        def append() -> None:
            file.write(bytes(600))
            getattr(os, "fdatasync", os.fsync)(file.fileno())

        return medians({"append": append}, 200)["append"]


if __name__ == "__main__":
    tunnels()
    credentials()
