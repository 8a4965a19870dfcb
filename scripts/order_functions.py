"""Lists the functions that a hook call and a run use, for the linker to keep together.

    cargo build --release && sudo python3 scripts/order_functions.py target/release/ambitgate

It runs a copy of the command with a breakpoint on every function. That needs x86-64, and root to
follow a sandbox's init. The list then serves every architecture.
"""

import contextlib
import ctypes
import json
import os
import re
import signal
import struct
import subprocess
import sys
import tempfile
from collections import Counter
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parent.parent
CALLS = {
    "Read": {"file_path": "drafts/notes.md"},
    "Write": {"file_path": "drafts/notes.md", "content": "notes"},
    "Bash": {"command": 'cd drafts && grep -rn "a b" . | sort > found.txt; ls -l; git status'},
}
TRACEME, PEEKTEXT, PEEKUSER, POKETEXT, POKEUSER, CONT, SETOPTIONS = 0, 1, 3, 4, 6, 7, 0x4200
FORKS_THREADS_AND_EXECS, ALL_CHILDREN = 0b11110, 0x40000000
RIP, AT_ENTRY, BREAKPOINT = 128, 9, 0xCC

ptrace = ctypes.CDLL(None).ptrace
ptrace.restype, ptrace.argtypes = ctypes.c_long, [ctypes.c_long] * 4


class Program:
    def __init__(self, path: Path, copy: Path) -> None:
        self.path, self.copy, self.code = path, copy, path.read_bytes()
        listing = subprocess.check_output(["readelf", "-W", "-l", "-s", path], text=True)
        symbols = re.findall(r": (\w+) +(\w+) FUNC +\w+ +\w+ +\d+ (\S+)", listing)
        self.functions = {int(at, 16): (pattern(name), int(size, 0)) for at, size, name in symbols}
        [(offset, address)] = re.findall(r"LOAD +(\w+) (\w+).* R E ", listing)
        self.shift = int(address, 16) - int(offset, 16)
        patched = bytearray(self.code)
        for function in self.functions:
            patched[function - self.shift] = BREAKPOINT
        copy.write_bytes(patched)
        copy.chmod(0o755)

    def called_by(self, args: list[str], given: str, **options: Any) -> set[int]:
        """The functions of a second call, which finds its home and its lease made."""
        subprocess.run([self.path, *args], input=given, text=True, check=True, **options)
        options |= {"stdin": subprocess.PIPE, "preexec_fn": lambda: ptrace(TRACEME, 0, 0, 0)}
        first = subprocess.Popen([self.copy, *args], text=True, **options)
        assert first.stdin
        with first.stdin:
            first.stdin.write(given)
        os.waitpid(first.pid, 0)
        ptrace(SETOPTIONS, first.pid, 0, FORKS_THREADS_AND_EXECS)
        ptrace(CONT, first.pid, 0, 0)
        called = set()
        with contextlib.suppress(ChildProcessError):
            while True:
                thread, status = os.waitpid(-1, ALL_CHILDREN)
                if not os.WIFSTOPPED(status):
                    assert thread != first.pid or status == 0, f"{args} failed"
                    continue
                if status >> 8 == signal.SIGTRAP:
                    called.add(self.remove_breakpoint(thread))
                sent = os.WSTOPSIG(status)
                ptrace(CONT, thread, 0, 0 if sent in (signal.SIGTRAP, signal.SIGSTOP) else sent)
        return called

    def remove_breakpoint(self, thread: int) -> int:
        auxiliary = dict(struct.iter_unpack("QQ", Path(f"/proc/{thread}/auxv").read_bytes()))
        [entry] = struct.unpack_from("Q", self.code, 24)
        at = ptrace(PEEKUSER, thread, RIP, 0) - 1
        function: int = at - (auxiliary[AT_ENTRY] - entry)
        word = ptrace(PEEKTEXT, thread, at, 0)
        ptrace(POKETEXT, thread, at, word & ~0xFF | self.code[function - self.shift])
        ptrace(POKEUSER, thread, RIP, at)
        return function


def pattern(symbol: str) -> str:
    """Without the hashes and versions, which change from build to build."""
    if symbol.startswith("_R"):
        return re.sub(r"Cs[^\W_]+_", "Cs*_", symbol.split(".")[0])
    return re.sub(r"^aws_lc_[\d_]+", "aws_lc_*_", re.sub(r"17h[0-9a-f]{16}E.*", "17h*", symbol))


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        program = Program(Path(sys.argv[1]).resolve(), Path(folder, "ambitgate"))
        work, manifest = Path(folder, "work"), Path(folder, "agent.json")
        (work / "drafts").mkdir(parents=True)
        declared = json.loads((ROOT / "examples/agent.json").read_text())
        declared["allow"]["tools"] = list(CALLS)
        declared["allow"]["commands"] += ["sort"]
        manifest.write_text(json.dumps(declared))
        options = {"cwd": work, "env": {"PATH": "/usr/bin:/bin", "HOME": f"{folder}/user"}}
        hook: set[int] = set()
        for tool, tool_input in CALLS.items():
            call = {"hook_event_name": "PreToolUse", "session_id": "order", "cwd": str(work)}
            given = json.dumps(call | {"tool_name": tool, "tool_input": tool_input})
            line = ["hook", "claude-code", "--manifest", str(manifest)]
            hook |= program.called_by(line, given, **options)
        line = ["run", "--read", "**", "--write", "**", "--", "true"]
        run = program.called_by(line, "", **options)

    sizes: Counter[str] = Counter()
    for name, size in program.functions.values():
        sizes[name] += size
    in_hook, in_run = (Counter(program.functions[at][0] for at in it) for it in (hook, run))

    def place(name: str) -> tuple[int, int, str]:
        # A generic function's pattern also brings the copies that are not called.
        bytes_per_use = sizes[name] // max(in_hook[name], in_run[name])
        return (name in in_run) - (name in in_hook), bytes_per_use.bit_length() // 2, name

    lines = "".join(f"{name}\n" for name in sorted(in_hook | in_run, key=place))
    (ROOT / "crates/ambitgate-cli/src/hot-functions.txt").write_text(lines)


if __name__ == "__main__":
    main()
