"""`serve`, with every decision durable, beside OPA, which records nothing.

    python3 bench/serve.py [throughput] [memory]

The load generator, and PostgreSQL where it is used, share the machine with the server.
"""

import contextlib
import json
import re
import socket
import statistics
import subprocess
import sys
import tempfile
import time
import urllib.request
from collections.abc import Iterator
from dataclasses import dataclass
from hashlib import sha256
from pathlib import Path
from typing import Any

from database import postgres
from harness import ROOT, SHARED, ambitgate, megabytes, peer, report, running, seconds
from releases import Release, release

CONNECTIONS = 32
ROUNDS = 3
SECONDS = 4
DIRECT = urllib.request.build_opener(urllib.request.ProxyHandler({}))


@dataclass(frozen=True)
class Rival:
    process: int
    origin: str
    # Ours has one. OPA asks for none.
    token: str | None

    @property
    def url(self) -> str:
        return self.origin + ("/v1/gate" if self.token else "/v1/data/gate/decision")

    def load(self, folder: Path, requests: list[Any], duration: int) -> tuple[float, float]:
        """Decisions a second, and the 99th percentile of their latency."""
        asked = ({"request_id": f"q{n}", "candidates": it} for n, it in enumerate(requests))
        bodies = [json.dumps(it if self.token else {"input": it}) for it in asked]
        headers = {"Content-Type": "application/json", "Authorization": f"Bearer {self.token}"}
        with DIRECT.open(urllib.request.Request(self.url, bodies[0].encode(), headers)) as reply:
            answer = json.load(reply)
        assert answer.get("result", answer)["status"] == "PASS", answer

        (folder / "bodies").write_text("\n".join(bodies))
        command: list[str | Path] = [peer("wrk") / "bin/wrk", "-t1", f"-c{CONNECTIONS}"]
        command += [f"-d{duration}", "--timeout=30", "-s", ROOT / "bench/serve.lua"]
        command += [f"-H{name}: {value}" for name, value in headers.items()]
        before = self._records()
        output = subprocess.check_output([*command, self.url, "--", folder / "bodies"])
        figures = json.loads(output.splitlines()[-1])
        assert figures["failed"] == 0, figures
        assert not self.token or self._records() - before >= figures["answered"]
        self._rest()
        return figures["answered"] / figures["seconds"], figures["p99"]

    def _records(self) -> int:
        if not self.token:
            return 0
        with DIRECT.open(f"{self.origin}/metrics") as page:
            found = re.search(rb"^ambitgate_journal_records (\d+)", page.read(), re.MULTILINE)
        assert found
        return int(found[1])

    def _rest(self) -> None:
        """Finishes the search index now, so that it takes nothing from the next rival."""
        if self.token:
            headers = {"Authorization": f"Bearer {self.token}"}
            search = b'{"request_id": "none"}'
            DIRECT.open(urllib.request.Request(f"{self.origin}/v1/journal/log", search, headers))


@contextlib.contextmanager
def ours(home: Path, source: Release, *store: str) -> Iterator[Rival]:
    command: list[str | Path] = [ambitgate(), "--home", home, *store]
    token = subprocess.check_output([*command, "token", "create", "--role", "admin"], text=True)
    command += ["serve", "--listen", "127.0.0.1:0", "--log-level", "warn"]
    command += ["--manifest", source.manifest, "--key", source.key]
    with running(command) as server:
        assert server.stdout
        origin = server.stdout.readline().split()[-1]
        await_ready(f"{origin}/readyz", server)
        yield Rival(server.pid, origin, token.strip())


@contextlib.contextmanager
def opa(source: Release) -> Iterator[Rival]:
    """It is given the release already verified, and indexed by source."""
    signed = source.manifest.read_bytes()
    # Its clock ends in 2262, and it takes any later expiry for one that has passed.
    manifest = json.loads(signed.replace(b'"2999-', b'"2199-'))
    data = {
        "release_id": manifest["release_id"],
        "manifest_sha256": sha256(signed).hexdigest(),
        "states": {state.pop("source_id"): state for state in manifest["source_states"]},
    }
    (source.folder / "data.json").write_text(json.dumps({"release": data}))
    del signed, manifest, data
    with socket.create_server(("127.0.0.1", 0)) as free:
        address = f"127.0.0.1:{free.getsockname()[1]}"
    command: list[str | Path] = [peer("opa") / "bin/opa", "run", "--server", "--addr", address]
    command += ["--skip-version-check", "--log-level", "error"]
    with running([*command, SHARED / "baselines/gate.rego", source.folder / "data.json"]) as server:
        await_ready(f"http://{address}/health", server)
        yield Rival(server.pid, f"http://{address}", None)


def await_ready(url: str, server: subprocess.Popen[str]) -> None:
    for _ in range(1200):
        assert server.poll() is None, "the server has ended"
        with contextlib.suppress(OSError), DIRECT.open(url):
            return
        time.sleep(0.1)
    raise TimeoutError(url)


def throughput(folder: Path) -> None:
    source = release(folder, 10_000)
    with (
        postgres() as database,
        ours(folder / "embedded", source) as embedded,
        ours(folder / "shared", source, "--store", database) as shared,
        opa(source) as theirs,
    ):
        for candidates in (20, 200):
            requests = source.requests(20_000 // candidates, candidates)
            rivals = (theirs, embedded, shared)
            rounds = [[it.load(folder, requests, SECONDS) for it in rivals] for _ in range(ROUNDS)]
            (its_rate, its_p99), *figures = (
                [statistics.median(figure) for figure in zip(*runs, strict=True)]
                for runs in zip(*rounds, strict=True)
            )
            for store, (rate, p99) in zip(("SQLite", "PostgreSQL"), figures, strict=True):
                what, aims = f"`serve` on {store}, {candidates} candidates", store == "SQLite"
                mine, other = f"{rate:,.0f} a second", f"OPA: {its_rate:,.0f} a second"
                report(what, mine, other, rate / its_rate, at_least=10 if aims else None)
                mine, other = seconds(p99), f"OPA: {seconds(its_p99)}"
                report(f"{what}, p99", mine, other, p99 / its_p99, at_most=1 if aims else None)


def memory(folder: Path) -> None:
    source = release(folder, 1_000_000)
    requests = source.requests(1000, 20)

    def under_load(starting: contextlib.AbstractContextManager[Rival]) -> tuple[float, float]:
        with starting as rival:
            rival.load(folder, requests, SECONDS)
            return megabytes(rival.process, "VmRSS"), megabytes(rival.process, "VmHWM")

    theirs = under_load(opa(source))
    with postgres() as database:
        for name, store in (("SQLite", ()), ("PostgreSQL", ("--store", database))):
            mine = under_load(ours(folder / name, source, *store))
            for figure, used, its in zip(("memory", "peak memory"), mine, theirs, strict=True):
                what = f"`serve` on {name}, 1,000,000 sources, {figure}"
                report(what, f"{used:.0f} MB", f"OPA: {its:,.0f} MB", used / its, at_most=0.2)


def main() -> None:
    parts = {"throughput": throughput, "memory": memory}
    for name in sys.argv[1:] or parts:
        with tempfile.TemporaryDirectory() as folder:
            parts[name](Path(folder))


if __name__ == "__main__":
    main()
