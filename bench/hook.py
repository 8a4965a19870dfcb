"""A whole hook process, with its durable record, against Node.js doing nothing."""

import functools
import json
import subprocess
import tempfile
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
        rivals = {"node": functools.partial(run, [peer("node") / "bin/node", "-e", ""])}
        for tool, tool_input in CALLS.items():
            call = {"hook_event_name": "PreToolUse", "session_id": "bench", "cwd": str(work)}
            sent = json.dumps(call | {"tool_name": tool, "tool_input": tool_input}).encode()
            rivals[tool] = functools.partial(run, [*hook, "--manifest", manifest], sent)
        times = medians(rivals, ROUNDS)
        node = times.pop("node")
        for tool, time in times.items():
            other = f"empty Node.js {seconds(node)}"
            report(f"Hook: one {tool} call", seconds(time), other, node / time, at_least=15)


if __name__ == "__main__":
    main()
