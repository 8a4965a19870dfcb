"""The egress proxy against squid on loopback, and how soon a revocation closes a tunnel."""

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

from harness import ROOT, ambitgate, peer, report, rust_bench, seconds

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


class Home:
    """A home whose policy allows one port on this machine."""

    def __init__(self, folder: Path, port: int) -> None:
        self.command: list[str | Path] = [ambitgate(), "--home", folder / "home"]
        self.manifest = folder / "agent.json"
        manifest = json.loads((ROOT / "examples/agent.json").read_text())
        manifest["allow"]["hosts"] = ["127.0.0.1"]
        self.manifest.write_text(json.dumps(manifest))
        self.run("init")
        (folder / "home/policy.toml").write_text(f'providers = ["http://127.0.0.1:{port}"]')

    def run(self, *args: str | Path) -> str:
        return subprocess.check_output([*self.command, *args], text=True).strip()

    def lease(self) -> tuple[str, str]:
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


def rates(mode: str, server: int, routes: list[int | str], token: str) -> list[float]:
    """The median for each route. They take turns, so that noise falls on all alike."""
    rounds = [
        [rust_bench("proxy_load", mode, str(server), str(route), token) for route in routes]
        for _ in range(ROUNDS)
    ]
    return [statistics.median(column) for column in zip(*rounds, strict=True)]


def main() -> None:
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


if __name__ == "__main__":
    main()
