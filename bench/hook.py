"""A whole hook process, with its durable record, against Node.js doing nothing."""

import functools
import json
import subprocess
import tempfile
from collections.abc import Callable
from pathlib import Path

from harness import ROOT, ambitgate, medians, peer, report, seconds

ROUNDS = 100
CALLS = {
    "Read": {"file_path": "drafts/notes.md"},
    "Bash": {"command": "cd drafts && git log --oneline | grep -v wip > log.txt; ls -l"},
}


def run(command: list[str | Path], call: bytes = b"") -> None:
    subprocess.run(command, input=call, check=True)


def main() -> None:
    with tempfile.TemporaryDirectory() as name:
        work, manifest = Path(name, "work"), Path(name, "agent.json")
        (work / "drafts").mkdir(parents=True)
        declared = json.loads((ROOT / "examples/agent.json").read_text())
        declared["allow"]["tools"] = list(CALLS)
        declared["budget"]["steps"] = 10 * ROUNDS
        manifest.write_text(json.dumps(declared))
        hook: list[str | Path] = [ambitgate(), "--home", Path(name, "home"), "hook", "claude-code"]
        node = functools.partial(run, [peer("node") / "bin/node", "-e", ""])
        calls = {}
        for tool, tool_input in CALLS.items():
            call = {"hook_event_name": "PreToolUse", "session_id": "bench", "cwd": str(work)}
            sent = json.dumps(call | {"tool_name": tool, "tool_input": tool_input}).encode()
            calls[tool] = functools.partial(run, [*hook, "--manifest", manifest], sent)

        # Node.js leaves the processor's caches cold for whatever follows it, even for `true`. An
        # agent's hook always starts so, and the target is for that run. Node.js is timed warm.
        rivals: dict[str, Callable[[], object]] = {}
        for tool, judge in calls.items():
            rivals |= {f"before {tool}": node, f"node for {tool}": node}
            rivals |= {f"first {tool}": judge, tool: judge}
        times = medians(rivals, ROUNDS)
        for tool in calls:
            peer_time, warm, cold = (times[it + tool] for it in ("node for ", "", "first "))
            what, other = f"Hook: one {tool} call", f"empty Node.js {seconds(peer_time)}"
            first = f"{what}, straight after Node.js"
            report(first, seconds(cold), other, peer_time / cold, at_least=15)
            report(f"{what}, a second time", seconds(warm), other, peer_time / warm)


if __name__ == "__main__":
    main()
