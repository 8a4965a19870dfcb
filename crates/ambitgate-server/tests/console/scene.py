"""A home with a release, leases and decisions in it, made through the command line."""

import contextlib
import datetime
import json
import os
import subprocess
from pathlib import Path

ROOT = Path(__file__).resolve().parents[4]
BINARY = Path(os.environ.get("CARGO_TARGET_DIR", ROOT / "target")) / "debug" / "ambitgate"
POLICY = """
approvals = ["billing/refund"]
approval_timeout = "1h"
[allow]
tools = ["run", "Read", "Write", "billing/refund"]
"""


class Scene:
    def __init__(self, folder):
        self.folder = folder
        home = folder / "home"
        self.env = {"AMBITGATE_HOME": str(home), "HOME": str(folder), "COSIGN_PASSWORD": ""}
        self.run("init")
        (home / "policy.toml").write_text(POLICY)

    def command(self, *args, **options):
        args = [BINARY, *map(str, args)]
        return subprocess.Popen(args, cwd=self.folder, env=self.env, text=True, **options)

    def run(self, *args, status=0, given=None):
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        process = self.command("--json", *args, **pipes)
        output, _ = process.communicate(json.dumps(given), timeout=300)
        assert process.returncode == status, output
        return json.loads(output)

    @contextlib.contextmanager
    def started(self, *args):
        """Runs a command until the block ends."""
        with self.command("--json", *args, stdout=subprocess.PIPE) as process:
            try:
                yield process
            finally:
                process.kill()

    @contextlib.contextmanager
    def serving(self, *args):
        with self.started(*args) as process:
            yield json.loads(process.stdout.readline())

    def release(self, sources):
        """Activates `{source_id: (owner, days until it expires)}`. The days may be negative."""
        now = datetime.datetime.now(datetime.timezone.utc).replace(microsecond=0)
        for source_id, (owner, days) in sources.items():
            path = self.folder / "docs" / source_id
            path.parent.mkdir(parents=True, exist_ok=True)
            expires = (now + datetime.timedelta(days=days)).isoformat()
            path.write_text(f"---\nowner: {json.dumps(owner)}\nexpires: {expires}\n---\n")
        built = now + datetime.timedelta(days=min(0, *(it[1] for it in sources.values())) - 1)
        self.run("release", "keygen", "--out", "docs")
        dates = ["--at", built.date(), "--reviewed", built.date()]
        self.run("release", "build", "docs", "--out", "out", "--key", "docs.key", *dates)
        self.run("release", "activate", "out", "--key", "docs.pub")
        self.manifest = json.loads((self.folder / "out" / "manifest.json").read_text())

    def gate(self, request_id, source_ids, *args, status=0):
        """Returns the decision's evidence id."""
        digests = {it["source_id"]: it["content_sha256"] for it in self.manifest["source_states"]}
        candidates = [
            {
                "chunk_id": f"{source_id}#0",
                "source_id": source_id,
                "source_content_sha256": digests.get(source_id, "0" * 64),
                "context_release_id": self.manifest["release_id"],
            }
            for source_id in source_ids
        ]
        request = {"request_id": request_id, "candidates": candidates}
        return self.run("gate", "-", *args, given=request, status=status)["evidence"]["id"]

    def lease(self, name, purpose, *args, tools=("Read", "billing/refund"), budget=None):
        manifest = json.loads((ROOT / "examples" / "agent.json").read_text())
        manifest["agent"]["name"] = name
        manifest["intent"]["purpose"] = purpose
        manifest["allow"]["tools"] = list(tools)
        manifest["budget"].update(budget or {})
        return self.run("lease", "issue", "-", *args, given=manifest)["lease_id"]

    def refund(self, lease_id, arguments, *args):
        """The command line of a call that needs approval."""
        tool = ["--tool", "billing/refund", "--arguments", arguments]
        return ["lease", "check", lease_id, *tool, *args]

    def token(self, role):
        return self.run("token", "create", "--role", role, "--name", f"{role} desk")
