"""Each command, route and Python call, on a usual input and on a far larger one.

The inputs are drawn afresh for each run. There is no peer here: the table shows what grows.
"""

import contextlib
import datetime
import json
import os
import random
import subprocess
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from harness import ROOT, ambitgate, medians, package, rust_bench, seconds, serving

ROUNDS = 3
KEY = "--key docs.pub"
BUILD = "--key docs.key --owner docs --max-age 180d --reviewed {today}"
# Each is a command line, and whether it also works through a server.
COMMANDS = [
    ("release build corpus --out again " + BUILD, False),
    ("release sign again --key docs.key", False),
    ("release verify release " + KEY, False),
    ("release activate release " + KEY, True),
    ("release show", True),
    ("release diff release again", False),
    ("release expiring --within 14d", True),
    ("index audit --export chunks.jsonl", False),
    ("index sync --export chunks.jsonl", False),
    ("index filter --for qdrant", False),
    ("gate request.json", True),
    ("assemble {passed} request.json --chunk 0", True),
    ("explain {failed}", True),
    ("validate agent.json", False),
    ("lease narrow agent.json agent.json", False),
    ("lease issue agent.json", True),
    ("lease check {lease} --host api.anthropic.com", True),
    ("lease check {lease} --read notes/1/a.md", True),
    ("lease spend {lease} --tokens 1", True),
    ("lease heartbeat {lease}", True),
    ("lease token {lease}", True),
    ("lease show {lease}", True),
    ("lease verify lease.json", True),
    ("lease list", True),
    ("lease revoke {fresh} --reason timing", True),
    ("policy show", True),
    ("approvals list", True),
    ("run agent.json -- true", False),
    ("token create --role auditor", True),
    ("journal log --last 20", True),
    ("journal log --source {source} --last 20", True),
    ("journal checkpoint", True),
    ("journal prove {failed}", True),
    ("journal check-proof receipt.json --log-key {log_key}", False),
    ("journal replay --only {failed}", True),
    ("journal replay", True),
    ("journal verify", True),
    ("journal export", True),
    ("journal archive archive-{unique}", False),
]


@dataclass(frozen=True)
class Size:
    sources: int
    candidates: int
    entries: int
    decisions: int


SIZES = {"usual": Size(200, 20, 10, 1000), "large": Size(10_000, 1000, 500, 20_000)}


class Site:
    """A corpus, its release and index, a lease and a journal, all of one size."""

    def __init__(self, folder: Path, size: Size) -> None:
        self.folder, self.home = folder, folder / "home"
        self.names: dict[str, Any] = {"today": datetime.datetime.now(datetime.timezone.utc).date()}
        self._write_corpus(size)
        self.run("release keygen --out docs")
        self.run("release build corpus --out release " + BUILD)
        self.run("release activate release " + KEY)
        self._write_requests(size)
        rust_bench("gate", "fill", str(self.home), str(folder / "usual.jsonl"), str(size.decisions))

        self.manifest = json.loads((ROOT / "examples/agent.json").read_text()) | {"budget": {}}
        self.manifest["allow"]["read_paths"] = [f"notes/{n}/*.md" for n in range(size.entries)]
        self.manifest["allow"]["commands"].append("true")
        self._save("agent.json", self.manifest)
        lease = self._save("lease.json", self.ask("lease issue agent.json"))
        self.names["lease"] = lease["lease_id"]
        self.names["passed"] = self.ask("gate request.json")["evidence"]["id"]
        self.names["failed"] = self.ask("gate stale.json")["evidence"]["id"]
        self.names["log_key"] = self.ask("journal key")["key"]
        self._save("receipt.json", self.ask("journal prove {failed}"))

    def prepare(self, line: str, **env: str) -> Callable[[], Any]:
        """What must exist beforehand is made now, outside the time."""
        many = range(ROUNDS + 1)
        fresh = [self.ask("lease issue agent.json")["lease_id"] for _ in many if "{fresh}" in line]
        unique = iter(many)

        def run() -> None:
            self.names.update(fresh=fresh.pop() if fresh else "", unique=next(unique))
            self.run(line, **env)

        return run

    def ask(self, line: str) -> Any:
        return json.loads(self.run("--json " + line, subprocess.PIPE))

    def run(self, line: str, stdout: int = subprocess.DEVNULL, /, **env: str) -> bytes:
        env |= {"AMBITGATE_HOME": str(self.home), "COSIGN_PASSWORD": "", "PATH": os.defpath}
        command = [str(ambitgate()), *line.format(**self.names).split()]
        done = subprocess.run(
            command, cwd=self.folder, env=env, stdout=stdout, stderr=subprocess.PIPE
        )
        # A FAIL is an answer, and so is a replay of passes that were only timed.
        expected = 1 if "stale.json" in line else 3 if line == "journal replay" else 0
        assert done.returncode == expected, (line, done.returncode, done.stderr)
        return done.stdout

    def _write_corpus(self, size: Size) -> None:
        for n in range(size.sources):
            page = self.folder / f"corpus/team-{n % 40}/{random.randbytes(6).hex()}.md"
            page.parent.mkdir(parents=True, exist_ok=True)
            page.write_text(random.randbytes(random.randrange(200, 3000)).hex())

    def _write_requests(self, size: Size) -> None:
        release = json.loads((self.folder / "release/manifest.json").read_text())

        def chunks(sources: list[Any]) -> list[dict[str, str]]:
            return [
                {
                    "chunk_id": str(n),
                    "source_id": source["source_id"],
                    "source_content_sha256": source["content_sha256"],
                    "context_release_id": release["release_id"],
                }
                for n, source in enumerate(sources)
            ]

        def lines(name: str, values: list[Any]) -> None:
            (self.folder / name).write_text("\n".join(map(json.dumps, values)))

        states = release["source_states"]
        self.candidates = chunks(random.choices(states, k=size.candidates))
        self.names["source"] = states[0]["source_id"]
        self._save("request.json", self.candidates)
        self._save("stale.json", [it | {"context_release_id": "old"} for it in self.candidates])
        lines("chunks.jsonl", chunks(states * 10))
        lines("usual.jsonl", [chunks(random.choices(states, k=20)) for _ in range(500)])

    def _save(self, name: str, value: Any) -> Any:
        (self.folder / name).write_text(json.dumps(value))
        return value


def python_calls(site: Site, gate: Any) -> dict[str, Callable[[], Any]]:
    admitted = gate.admit("q", site.candidates)
    lease = gate.issue(site.manifest, workspace=site.folder)
    return {
        "Gate.admit": lambda: gate.admit("q", site.candidates),
        "Gate.issue": lambda: gate.issue(site.manifest, workspace=site.folder),
        "Admitted.record_assembly": lambda: admitted.record_assembly(admitted.chunk_ids, "prompt"),
        "Lease.check": lambda: lease.check(tool="Read").require(),
        "Lease.spend": lambda: lease.spend(tokens=1),
        "Lease.tool": lease.tool("Read")(lambda: None),
        "Lease.show": lease.show,
    }


def row(name: str, rivals: dict[str, Callable[[], Any]], rounds: int) -> None:
    cells = [seconds(took) for took in medians(rivals, rounds).values()]
    print(f"| `{name}` | {' | '.join([*cells, '', ''][:4])} |", flush=True)


def _name(line: str) -> str:
    """The command, with any flag that tells it from another row."""
    words = line.split()
    flags = [word for word in words if word in ("--host", "--read", "--source", "--only")]
    grouped = words[0] not in ("gate", "assemble", "explain", "validate", "run")
    return " ".join(words[: 1 + grouped] + flags)


def main() -> None:
    with tempfile.TemporaryDirectory() as name, contextlib.ExitStack() as stack:
        sites = {size: Site(Path(name) / size, SIZES[size]) for size in SIZES}
        servers = {size: stack.enter_context(serving(it.home)) for size, it in sites.items()}
        for line, served in COMMANDS:
            rivals = {size: site.prepare(line) for size, site in sites.items()}
            for size, (url, token) in servers.items() if served else ():
                remote = sites[size].prepare(line, AMBITGATE_URL=url, AMBITGATE_TOKEN=token)
                rivals[f"{size}, served"] = remote
            row(_name(line), rivals, ROUNDS)

        gate = package(Path(name)).Gate
        calls = [python_calls(site, gate(home=site.home)) for site in sites.values()]
        for size, (url, token) in servers.items():
            calls.append(python_calls(sites[size], gate(url=url, token=token)))
        for method in calls[0]:
            row(method, {str(n): each[method] for n, each in enumerate(calls)}, 21)


if __name__ == "__main__":
    main()
