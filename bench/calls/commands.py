"""Each command, as a whole process."""

import contextlib
import http.client
import json
import os
import re
import subprocess
import time
from collections.abc import Callable
from functools import partial
from typing import Any

from harness import Connection, ambitgate, running

from .site import Site
from .table import Cell, timed

# A command, perhaps with a flag, and the rest of its line. `{s.NAME}` is the site's.
THROUGH_A_SERVER_TOO = {
    "approvals approve": "{s.new_approval}",
    "approvals list": "",
    "approvals reject": "{s.new_approval}",
    "approvals show": "{s.approval}",
    "approvals watch": "--json",
    "assemble": "{s.passed} request.json {chunks}",
    "explain": "{s.failed}",
    "gate": "request.json",
    "hook claude-code": "--lease {s.lease}",
    "hook codex": "--lease {s.lease}",
    "hook gemini": "--lease {s.lease}",
    "init": "",
    "journal checkpoint": "",
    "journal export": "",
    "journal export --source": "{s.used}",
    "journal key": "",
    "journal log": "--last 20",
    "journal log --source": "{s.sources[0]} --last 20",
    "journal prove": "{s.failed}",
    "journal replay": "",
    "journal replay --only": "{s.failed}",
    "journal uses": "{s.used}",
    "journal uses --bundle": "{s.new_name} {s.used}",
    "journal verify": "",
    "lease check": "{s.lease} --host host-0.example.com",
    "lease check --read": "notes/1/a.md {s.lease}",
    "lease complete": "{s.new_lease}",
    "lease heartbeat": "{s.lease}",
    "lease issue": "agent.json",
    "lease list": "",
    "lease revoke": "{s.new_lease} --reason timing",
    "lease show": "{s.lease}",
    "lease spend": "{s.lease} --tokens 1",
    "lease stop": "{s.new_lease}",
    "lease token": "{s.lease}",
    "lease usage": "{s.lease}",
    "lease verify": "lease.json",
    "mcp": "--lease {s.lease} --name docs -- {mcp_server}",
    "policy allow": "--host {s.new_name}.example.com",
    "policy show": "",
    "release activate": "release --key bench.pub --corpus {s.new_name}",
    "release expiring": "--within 300d",
    "release show": "",
    "token create": "--role auditor",
    "token list": "",
    "token revoke": "{s.new_token}",
}
HOOK_EVENTS = {
    "hook claude-code": ("PreToolUse", "Bash"),
    "hook codex": ("PreToolUse", "Bash"),
    "hook gemini": ("BeforeTool", "run_shell_command"),
}
LOCAL = {
    "completions": "bash",
    "console": "--json",
    "doctor": "",
    "hook install": "--manifest agent.json --settings {s.new_settings}",
    "hook uninstall": "--settings {s.new_hooked_settings}",
    "index audit": "--export chunks.jsonl",
    "index filter": "--for qdrant",
    "index sync": "next --key bench.pub --export chunks.jsonl --plan {s.new_name}",
    "journal archive": "{s.new_name}",
    "journal check-bundle": "bundle.json --log-key {s.log_key} --key bench.pub",
    "journal check-proof": "receipt.json --log-key {s.log_key}",
    "journal grant": "{s.new_database} --service service",
    "journal move": "{s.new_database} --home {s.new_home}",
    "journal prune": "--before 2999-01-01 --archive {s.archive} --home {s.new_home_archived}",
    "journal reindex": "--home {s.spare_home}",
    "journal restore": "{s.archive} --home {s.new_home_of_keys}",
    "journal resume": "--home {s.new_home_ahead}",
    "keys rotate": "--home {s.spare_home}",
    "profile list": "",
    "profile show": "claude",
    "learn": "--out {s.new_name} -- cat {notes}",
    "lease narrow": "agent.json agent.json",
    "mcp tools": "--name docs -- {mcp_server}",
    "proxy": "--json --direct --listen 127.0.0.1:0",
    "release build": "docs --out {s.new_name} --key bench.key --reviewed {today}",
    "release diff": "release next",
    "release keygen": "--out {s.new_name}",
    "release sign": "next --key bench.key",
    "release verify": "release --key bench.pub",
    "run": "agent.json -- cat {notes}",
    "schema": "agent-lease-manifest",
    "serve": "--json --listen 127.0.0.1:0 --log-level off",
    "validate": "agent.json",
}


def cells() -> list[Cell]:
    def cell(name: str, rest: str, served: bool) -> Cell:
        column = "Through a server" if served else "Command"
        covered = f"ambitgate {name.partition(' --')[0]}"
        return Cell(name, column, (covered,), partial(_trial, name, rest, served))

    return [
        *(cell(name, rest, False) for name, rest in (LOCAL | THROUGH_A_SERVER_TOO).items()),
        *(cell(name, rest, True) for name, rest in THROUGH_A_SERVER_TOO.items()),
    ]


def in_help(*words: str) -> set[str]:
    """Each command that can be run, at `words` or below."""
    text = subprocess.check_output([ambitgate(), *words, "-h"], text=True)
    listed = text.partition("\nCommands:\n")[2].partition("\n\n")[0]
    usages = text.partition("Usage:")[2].partition("\n\n")[0].splitlines()
    runs = not listed or not all(usage.endswith(" <COMMAND>") for usage in usages)
    children = set(re.findall(r"^  (\S+)", listed, re.MULTILINE)) - {"help"}
    own = {" ".join(["ambitgate", *words])} if runs else set()
    return own.union(*(in_help(*words, child) for child in children))


def _trial(name: str, rest: str, served: bool, site: Site) -> float:
    rest = rest.format(
        s=site,
        today=time.strftime("%F", time.gmtime()),
        chunks=" ".join(f"--chunk {chunk_id}" for chunk_id in site.chunk_ids),
        notes=" ".join(site.notes),
        mcp_server=_mcp_server(site) if name.startswith("mcp") else "",
    )
    command = [str(ambitgate()), *name.split(), *rest.split()]
    variables = site.variables(served=served) | {"COSIGN_PASSWORD": "", "PATH": os.defpath}
    if first_answer := FIRST_ANSWERS.get(name):
        started = time.perf_counter()
        with running(command, cwd=site.folder, env=variables, stdin=subprocess.PIPE) as process:
            first_answer(process, site)
            return time.perf_counter() - started

    def run() -> None:
        pipes: dict[str, Any] = {"stdout": subprocess.DEVNULL, "stderr": subprocess.PIPE}
        done = subprocess.run(command, cwd=site.folder, env=variables, input=given, **pipes)
        # That report exits with 1 when it lists anything.
        assert done.returncode == (name == "release expiring"), (name, done.returncode, done.stderr)

    given = _tool_call(site, name) if name in HOOK_EVENTS else b""
    return timed(run)


def _tool_call(site: Site, name: str) -> bytes:
    line = " && ".join(f"cat < {note}" for note in site.notes)
    event_name, tool = HOOK_EVENTS[name]
    event = {"hook_event_name": event_name, "session_id": "bench", "cwd": str(site.folder)}
    return json.dumps(event | {"tool_name": tool, "tool_input": {"command": line}}).encode()


def _mcp_server(site: Site) -> str:
    """The command of a server that takes no time: it has one answer, which fits every request."""
    schema = {"type": "object", "properties": {"path": {"type": "string"}}}
    tools = [{"name": f"tool-{n}", "inputSchema": schema} for n in range(site.size.entries)]
    result = {"protocolVersion": "2025-06-18", "capabilities": {"tools": {}}, "tools": tools}
    answer = f'{{"jsonrpc":"2.0","id":\\1,"result":{json.dumps(result)}}}'
    (site.folder / "server.sed").write_text(f's/.*"id": ?([^,}}]+).*/{answer}/p')
    return "sed -nuE -f server.sed"


def _line(process: subprocess.Popen[str]) -> dict[str, str]:
    assert process.stdout
    return dict(json.loads(process.stdout.readline()))


def _gate(process: subprocess.Popen[str], site: Site) -> None:
    with contextlib.closing(Connection(_line(process)["url"], site.token)) as connection:
        connection.send("/v1/gate", (site.folder / "request.json").read_bytes())


def _sign_in(process: subprocess.Popen[str], _: Site) -> None:
    address, secret = _line(process)["link"].removeprefix("http://").split("/#sign-in=")
    assert _status(address, "POST", "/console/sign-in", {"ambitgate-link": secret}) == 200


def _refuse_a_host(process: subprocess.Popen[str], site: Site) -> None:
    """A recorded denial, for which nothing is resolved or dialled."""
    headers = {"proxy-authorization": f"Bearer {site.lease_token}"}
    assert _status(_line(process)["address"], "CONNECT", "unlisted.test:443", headers) == 403


def _list_tools(process: subprocess.Popen[str], site: Site) -> None:
    request = {"jsonrpc": "2.0", "id": 1, "method": "tools/list"}
    print(json.dumps(request), file=process.stdin, flush=True)
    assert str(_line(process)["result"]).count("inputSchema") == site.size.entries


def _status(address: str, method: str, target: str, headers: dict[str, str]) -> int:
    with contextlib.closing(http.client.HTTPConnection(address)) as connection:
        connection.request(method, target, headers=headers)
        return connection.getresponse().status


# These run until they are stopped, and are timed to their first answer.
FIRST_ANSWERS: dict[str, Callable[[subprocess.Popen[str], Site], object]] = {
    "approvals watch": lambda process, _: _line(process)["arguments"],
    "console": _sign_in,
    "mcp": _list_tools,
    "proxy": _refuse_a_host,
    "serve": _gate,
}
