"""A home with a release, leases and decisions in it, made through the command line."""

import contextlib
import datetime
import json
import os
import signal
import subprocess
from pathlib import Path

from deployment import ROOT
from playwright.sync_api import expect
from reading import button, sign_in

BINARY = Path(os.environ.get("CARGO_TARGET_DIR", ROOT / "target")) / "debug" / "ambitgate"
SERVE = ["serve", "--listen", "127.0.0.1:0", "--log-level", "off"]
POLICY = """
approvals = ["billing/refund"]
approval_timeout = "1h"
[allow]
tools = ["run", "Read", "Write", "billing/refund"]
"""


def manifest(name, purpose, budget=None, tools=("Read", "billing/refund"), **allow):
    manifest = json.loads((ROOT / "examples" / "agent.json").read_text())
    manifest["agent"]["name"] = name
    manifest["intent"]["purpose"] = purpose
    manifest["allow"].update(tools=list(tools), **allow)
    manifest["budget"].update(budget or {})
    return manifest


class Scene:
    """With a `deployment`, the journal is in PostgreSQL, and a server is behind its front."""

    def __init__(self, folder, deployment=None):
        self.folder, self.deployment = folder, deployment
        self.env = {"AMBITGATE_HOME": str(folder / "home"), "HOME": str(folder)}
        self.env.update(COSIGN_PASSWORD="", PATH=os.defpath)
        if deployment:
            self.env["AMBITGATE_STORE"] = deployment.empty_database()
        self.run("init")
        self.policy(POLICY)

    def policy(self, text):
        (self.folder / "home" / "policy.toml").write_text(text)

    def command(self, *args, **options):
        args = [BINARY, *map(str, args)]
        return subprocess.Popen(args, env=self.env, text=True, **{"cwd": self.folder, **options})

    def run(self, *args, status=0, given=None):
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        process = self.command("--json", *args, **pipes)
        output, _ = process.communicate(json.dumps(given), timeout=300)
        assert process.returncode == status, output
        return json.loads(output)

    @contextlib.contextmanager
    def started(self, *args, **options):
        """Runs a command until the block ends."""
        with self.command("--json", *args, stdout=subprocess.PIPE, **options) as process:
            try:
                yield process
            finally:
                process.kill()

    @contextlib.contextmanager
    def serving(self, *args):
        """Runs a server until the block ends, and yields what it announced."""
        with self.started(*args) as process, contextlib.ExitStack() as stack:
            self.server, announced = process, json.loads(process.stdout.readline())
            if self.deployment and args[0] == "serve":
                announced["url"] = stack.enter_context(self.deployment.front(announced["url"]))
            yield announced

    @contextlib.contextmanager
    def console(self, page, *flags):
        """Signs `page` in as an admin: to `ambitgate console`, or in a deployment to `serve`."""
        with self.serving(*(SERVE if self.deployment else ["console"]), *flags) as announced:
            page.goto(announced.get("link", announced["url"]))
            if self.deployment:
                sign_in(page, self.token("admin")["token"])
            expect(button(page, "Sign out")).to_be_visible()
            expect(page.locator("main[aria-busy]")).to_have_count(0)
            yield

    @contextlib.contextmanager
    def server_stopped(self):
        """Until the block ends, the latest server holds its connections and answers nothing."""
        self.server.send_signal(signal.SIGSTOP)
        try:
            yield
        finally:
            self.server.send_signal(signal.SIGCONT)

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

    def candidates(self, source_ids):
        digests = {it["source_id"]: it["content_sha256"] for it in self.manifest["source_states"]}
        return [
            {
                "chunk_id": f"{source_id}#0",
                "source_id": source_id,
                "source_content_sha256": digests.get(source_id, "0" * 64),
                "context_release_id": self.manifest["release_id"],
            }
            for source_id in source_ids
        ]

    def gate(self, request_id, source_ids, *args, status=0):
        """Returns the decision's evidence id."""
        request = {"request_id": request_id, "candidates": self.candidates(source_ids)}
        return self.run("gate", "-", *args, given=request, status=status)["evidence"]["id"]

    def lease(self, name, purpose, *args, **changes):
        given = manifest(name, purpose, **changes)
        return self.run("lease", "issue", "-", *args, given=given)["lease_id"]

    def refund(self, lease_id, arguments, *args):
        """The command line of a call that needs approval."""
        tool = ["--tool", "billing/refund", "--arguments", arguments]
        return ["lease", "check", lease_id, *tool, *args]

    def token(self, role):
        return self.run("token", "create", "--role", role, "--name", f"{role} desk")
