"""The inputs of one size: a corpus and its releases, leases, a journal, and a server on them."""

import contextlib
import json
import os
import random
import shutil
import subprocess
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from database import execute
from harness import ROOT, Connection, ambitgate, call, peer, rust_bench, serving
from releases import build, write_page


@dataclass(frozen=True)
class Size:
    sources: int
    """An export has ten chunks of each."""
    candidates: int
    entries: int
    """Of each list in a manifest or the policy, and how many leases, tokens and tools there are.

    A tenth as many corpora are active, and as many approvals wait.
    """
    decisions: int
    embedded: int
    """Chunks in a vector store, and documents that are stamped."""


class Site:
    """Each `new_` property makes another thing of its kind, for a call that uses one up."""

    def __init__(self, folder: Path, size: Size, database: str, stack: contextlib.ExitStack):
        self.size, self.database = size, database
        self.folder, self.home, self.spare_home = folder / "work", folder / "home", folder / "spare"
        self._write_releases()
        self._write_requests()
        self._write_grants()
        call(self.home, "release", "activate", self.folder / "release", "--key", self.key)
        rust_bench(
            "gate", "fill", str(self.home), str(self.folder / "usual.jsonl"), str(size.decisions)
        )
        shutil.copytree(self.home, self.spare_home)
        self.url, self.token = stack.enter_context(serving(self.home))
        self._populate()

    def variables(self, *, served: bool = False) -> dict[str, str]:
        server = {"AMBITGATE_URL": self.url, "AMBITGATE_TOKEN": self.token}
        return server if served else {"AMBITGATE_HOME": str(self.home)}

    def connect(self) -> contextlib.closing[Connection]:
        return contextlib.closing(Connection(self.url, self.token))

    def ask(self, operation: str, /, **request: Any) -> Any:
        with self.connect() as connection:
            return connection.ask(operation, **request)

    def save(self, name: str, value: object) -> str:
        (self.folder / name).write_text(json.dumps(value))
        return name

    def activation(self, corpus: str) -> dict[str, Any]:
        files = {
            "manifest": "manifest.json",
            "signature": "manifest.sigstore.json",
            "sources": "sources.json",
        }
        texts = {key: (self.folder / "release" / name).read_text() for key, name in files.items()}
        return texts | {"trust": {"key": self.key.read_text()}, "corpus": corpus}

    @property
    def new_name(self) -> str:
        return f"x{random.randbytes(6).hex()}"

    @property
    def new_lease(self) -> str:
        return str(self.ask("lease/issue", **self.issue)["lease_id"])

    @property
    def new_approval(self) -> str:
        """Under a lease of its own, since each lease may have only so many open."""
        call = {"lease_id": self.new_lease, "tool": "Write", "arguments": self.notes}
        return str(self.ask("lease/check", **call, expect=424)["approval"]["id"])

    @property
    def new_pass(self) -> str:
        return str(self.ask("gate", candidates=self.candidates)["evidence"]["id"])

    @property
    def new_token(self) -> str:
        return str(self.ask("token/create", role="retriever")["id"])

    @property
    def new_database(self) -> str:
        name = self.new_name
        execute(self.database, f"CREATE DATABASE {name}")
        return self.database.replace("///postgres", f"///{name}")

    @property
    def new_home(self) -> Path:
        home: Path = shutil.copytree(self.spare_home, self.home.with_name(self.new_name))
        os.sync()
        return home

    @property
    def new_home_ahead(self) -> Path:
        """Its last record was made by a clock that was an hour fast."""
        home, library = self.new_home, peer("faketime") / "lib/faketime/libfaketime.so.1"
        command: list[str | Path] = [ambitgate(), "--home", home, "token", "create"]
        fast = {"LD_PRELOAD": str(library), "FAKETIME": "+1h"}
        subprocess.run([*command, "--role", "auditor"], env=fast, check=True, capture_output=True)
        return home

    @property
    def new_home_of_keys(self) -> Path:
        home = self.home.with_name(self.new_name)
        shutil.copytree(self.home / "keys", home / "keys")
        return home

    @property
    def new_home_archived(self) -> Path:
        """It has just what the archive holds."""
        home = self.new_home_of_keys
        call(home, "journal", "restore", self.archive)
        os.sync()
        return home

    @property
    def new_settings(self) -> str:
        rules = [f"Read({note})" for note in self.notes]
        return self.save(self.new_name, {"permissions": {"allow": rules}})

    @property
    def new_hooked_settings(self) -> Path:
        file = self.folder / self.new_settings
        call(self.home, "hook", "install", "--lease", self.lease, "--settings", file)
        return file

    @cached_property
    def archive(self) -> Path:
        call(self.home, "journal", "archive", self.folder / "archive")
        return self.folder / "archive"

    def _write_releases(self) -> None:
        """`next` has one page more than `release`, and another id."""

        def write(n: int) -> None:
            page = self.folder / f"docs/team-{n % 40}/{self.new_name}.md"
            text = random.randbytes(random.randrange(200, 3000)).hex()
            write_page(page, f"team-{n % 40}", random.randrange(2, 300), text)

        for n in range(self.size.sources):
            write(n)
        build(self.folder)
        write(0)
        build(self.folder, "next", "--release-id", "next")
        self.key = self.folder / "bench.pub"

    def _write_requests(self) -> None:
        release = json.loads((self.folder / "release/manifest.json").read_text())
        states = release["source_states"]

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

        self.sources: list[str] = [state["source_id"] for state in states]
        self.candidates = chunks(random.choices(states, k=self.size.candidates))
        self.chunk_ids = [candidate["chunk_id"] for candidate in self.candidates]
        self.save("request.json", self.candidates)
        usual = [chunks(random.choices(states, k=20)) for _ in range(500)]
        for name, lines in (("usual.jsonl", usual), ("chunks.jsonl", chunks(states * 10))):
            (self.folder / name).write_text("\n".join(map(json.dumps, lines)))

    def _write_grants(self) -> None:
        entries = range(self.size.entries)
        self.notes = [f"notes/{n}/a.md" for n in entries]
        for note in self.notes:
            write_page(self.folder / note, "notes", 30)
        hosts = [f"host-{n}.example.com" for n in entries]
        tools = ["run", "Read", "Write", "Bash", "run_shell_command"]
        tools += [f"docs/tool-{n}" for n in entries]
        self.manifest = json.loads((ROOT / "examples/agent.json").read_text()) | {"budget": {}}
        self.manifest["allow"] |= {"hosts": hosts, "tools": tools, "commands": ["cat", "true"]}
        self.manifest["allow"]["read_paths"] = [f"notes/{n}/*.md" for n in entries]
        self.save("agent.json", self.manifest)
        self.issue = {"manifest": self.manifest, "workspace": str(self.folder)}
        self.home.mkdir()
        (self.home / "policy.toml").write_text(
            'approvals = ["Write"]\napproval_timeout = "1h"\n[budget]\nfan_out = 256\n'
            f"[allow]\ntools = {json.dumps(tools)}\nhosts = {json.dumps(hosts)}\n"
        )

    def _populate(self) -> None:
        self.document = self.ask("lease/issue", **self.issue, key="first")
        self.lease: str = self.document["lease_id"]
        self.lease_token: str = self.ask("lease/token", lease_id=self.lease)["token"]
        self.save("lease.json", self.document)
        for n in range(self.size.entries):
            _ = self.new_lease, self.new_token
            if n % 10 == 0:
                self.approval = self.new_approval
                self.ask("release/activate", **self.activation(self.new_name))

        self.passed = self.new_pass
        sent = {"chunk_ids": self.chunk_ids, "context_sha256": "0" * 64}
        self.ask("assemble", evidence_id=self.passed, **sent)
        self.used = self.candidates[0]["source_id"]
        self.save("bundle.json", self.ask("journal/bundle", source_id=self.used))
        stale = [candidate | {"context_release_id": "old"} for candidate in self.candidates]
        self.failed: str = self.ask("gate", candidates=stale, expect=409)["evidence"]["id"]
        self.save("receipt.json", self.ask("journal/prove", evidence_id=self.failed))
        self.log_key: str = self.ask("journal/key")["key"]
