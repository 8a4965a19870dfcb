"""Follows each page of the manual as a reader would, and compares what it shows with what happens.

    python3 scripts/check_manual.py [--update] [PAGE...]

CONTRIBUTING.md describes the form of an example. `--update` writes the real output into the page.
Links are checked too.
"""

import argparse
import fcntl
import os
import re
import socket
import struct
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from shutil import copy, copytree, ignore_patterns

ROOT = Path(__file__).resolve().parents[1]
TOOLS = Path(os.environ.get("AMBITGATE_TEST_TOOLS", ROOT / ".tools")).resolve()
BUILT = (ROOT / os.environ.get("CARGO_TARGET_DIR", "target") / "debug").resolve()
TIMEOUT = 300

BLOCK = re.compile(r"(?:\bas\s`(?P<file>[^`\n]+)`:\n\n)?^```(\w*)\n(.*?)^```$", re.M | re.S)
STEP = re.compile(
    r"^\$ ((?:.*[\\|]\n)*(?:.*<<'?EOF.*\n(?:.*\n)*?EOF|.*))\n((?:(?!\$ ).*\n)*)", re.M
)
# What differs from run to run. A reader copies an id into later commands, so the runner does too.
ID = r"\b(?:\d+-[0-9a-f]{16}|[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}|[0-9a-f]{8,})\b"
KINDS = [
    ID,
    r"\b\d{4}-\d\d-\d\d(?:[T ]\d\d:\d\d(?::\d\d(?:\.\d+)?)?Z?)?",
    r"\b\d\d:\d\d:\d\d(?:\.\d+)?",
    r"\b\d+(?:\.\d+)?(?:ms|[smhd])(?: \d+(?:ms|[smh]))*\b",
    r"(?<![\w+/-])(?=[\w+/-]*[A-Z])(?=[\w+/-]*[a-z])[\w+/-]{43,}=*",
]
VARYING = re.compile("|".join(f"({kind})" for kind in KINDS) + r"|^\.\.\.\n|\.\.\.| +", re.M)


def same(shown: str, real: str) -> list[tuple[str, str]] | None:
    """Each shown id with its real one, if the output is as shown.

    >>> same("key 0123abcd in 4m 52s: ... out", "key 4567cdef in 5m: 1 in, 1 out")
    [('0123abcd', '4567cdef')]
    >>> same("5 in", "6 in"), same("key 0123abcd", "key none"), same("a...", "a\\nb")
    (None, None, None)
    """
    pattern, ids, end = "", [], 0
    for it in VARYING.finditer(shown):
        pattern += re.escape(shown[end : it.start()])
        end = it.end()
        if it.lastindex == 1:
            pattern += f"({ID})"
            ids.append(it[0])
        elif it.lastindex:
            pattern += f"(?:{KINDS[it.lastindex - 1]})"
        else:
            pattern += {"...\n": r"(?:.*\n)*?", "...": ".*?"}.get(it[0], " +")
    found = re.fullmatch(pattern + re.escape(shown[end:]), real)
    return list(zip(ids, found.groups(), strict=True)) if found else None


class Reader:
    """One shell of an ordinary user, `me`, in a folder that has the examples."""

    def __init__(self, folder: Path, tools: list[str]) -> None:
        self.folder, self.project = folder, folder / "home/me/project"
        self.ids: dict[str, str] = {}
        self.status = 0
        copytree(ROOT / "examples", self.project / "examples")
        copy(ROOT / "README.md", self.project)

        package = folder / "python/ambitgate"
        copytree(ROOT / "python/ambitgate", package, ignore=ignore_patterns("*.so"))
        (package / "_native.abi3.so").symlink_to(BUILT / "libambitgate_python.so")

        home = self.project.parent
        passwd = folder / "passwd"
        passwd.write_text(f"root:x:0:0::/root:/bin/sh\nme:x:1000:1000::{home}:/bin/bash\n")
        subprocess.run(["mount", "--bind", passwd, "/etc/passwd"], check=True)
        socket.sethostname("laptop")
        # SIOCSIFFLAGS, with IFF_UP.
        fcntl.ioctl(socket.socket(), 0x8914, struct.pack("16sH22x", b"lo", 1))

        for tool in tools:
            if not (TOOLS / tool).is_dir():
                sys.exit(f"run `scripts/install {tool}` first")
        bins = [TOOLS / tool / it for tool in tools for it in ("bin", "node_modules/.bin")]
        path = [BUILT, *bins, Path(sys.executable).parent, "/usr/local/bin"]
        self.shell = subprocess.Popen(
            ["unshare", "--map-user=1000", "--map-group=1000", "bash"],
            stdin=subprocess.PIPE,
            cwd=self.project,
            env={
                "PATH": ":".join(map(str, [*path, "/usr/bin", "/bin"])),
                "HOME": str(home),
                "USER": "me",
                "LANG": "C.UTF-8",
                "PYTHONPATH": str(package.parent),
                "PYTHONUNBUFFERED": "1",
            },
        )

    def with_real_ids(self, text: str) -> str:
        return re.sub(ID, lambda it: self.ids.get(it[0], it[0]), text)

    def type(self, command: str, shown: str) -> str:
        """Runs a command. One that ends in `&` is waited for until it has printed as many lines."""
        step = Path(tempfile.mkdtemp(dir=self.folder))
        script, output, status = step / "command", step / "output", step / "status"
        script.write_text(self.with_real_ids(command).replace("/home/me", f"{self.folder}/home/me"))
        status.touch()
        assert self.shell.stdin
        line = f"(exit {self.status}); . {script} >{output} 2>&1 </dev/null; echo $? >{status}\n"
        self.shell.stdin.write(line.encode())
        self.shell.stdin.flush()

        def printed() -> str:
            text = output.read_text(errors="replace").replace(str(self.folder), "")
            return "".join(f"{line.rstrip()}\n" for line in text.splitlines())

        deadline = time.monotonic() + TIMEOUT
        awaited = shown.count("\n") if command.endswith("&") else 0
        while not status.read_text() or printed().count("\n") < awaited:
            if time.monotonic() > deadline or self.shell.poll() is not None:
                sys.exit(f"$ {command}\ndid not finish, and printed:\n{printed()}")
            time.sleep(0.005)
        self.status = int(status.read_text())
        return printed() or (f"(exit status {self.status})\n" if self.status else "")


def follow(page: Path, update: bool) -> bool:
    """Returns whether the page holds. It needs the namespaces that `isolated` makes."""
    text = page.read_text()
    faults = 0

    def step(it: re.Match[str]) -> str:
        nonlocal faults
        command, shown = it.groups()
        real = reader.type(command, shown)
        command = reader.with_real_ids(command)
        if (ids := same(shown, real)) is not None:
            reader.ids.update(ids)
            return f"$ {command}\n{reader.with_real_ids(shown)}"
        faults += 1
        print(f"$ {command}\n--- shown\n{shown}--- real\n{real}")
        reader.ids.update(zip(re.findall(ID, shown), re.findall(ID, real), strict=False))
        return f"$ {command}\n{real}"

    def block(it: re.Match[str]) -> str:
        file, language, body = it.groups()
        if file:
            path = reader.project / file.replace("~/", "../")
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(body)
        elif language == "console":
            if not body.startswith("$ "):
                sys.exit(f"a console block must start with a command:\n{body}")
            return f"```console\n{STEP.sub(step, body)}```"
        return it[0]

    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        tools = " ".join(re.findall(r"<!-- tools: (.*?) -->", text)).split()
        reader = Reader(Path(folder).resolve(), tools)
        real = BLOCK.sub(block, text)
    if faults and update:
        page.write_text(real)
    return not faults


def isolated(page: Path, update: bool) -> subprocess.CompletedProcess[str]:
    """Follows a page with only loopback for a network. Whatever it starts ends with it."""
    command = ["unshare", "--map-root-user", "--net", "--uts", "--pid", "--kill-child"]
    command += ["--mount-proc", sys.executable, __file__, "--inside", str(page)]
    command += ["--update"] * update
    return subprocess.run(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)


def broken_links(page: Path) -> Iterator[str]:
    for link in re.findall(r"\]\((?!\w+:)([^)\s]+)\)", BLOCK.sub("", page.read_text())):
        file, _, anchor = link.partition("#")
        target = page.parent / file if file else page
        if not target.exists() or (anchor and anchor not in anchors(target)):
            yield f"broken link: {link}\n"
    listed = (ROOT / "README.md").read_text().partition("\n## Manual\n")[2]
    if page.parent.name == "docs" and f"(docs/{page.name})" not in listed:
        yield "the README's table of guides lacks this page\n"


def anchors(page: Path) -> list[str]:
    headings = re.findall(r"^#+ (.*)", BLOCK.sub("", page.read_text()), re.M)
    return [re.sub(r"[^\w -]", "", it.lower()).replace(" ", "-") for it in headings]


def main() -> bool:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("pages", nargs="*", type=Path)
    parser.add_argument("--update", action="store_true")
    parser.add_argument("--inside", action="store_true", help=argparse.SUPPRESS)
    given = parser.parse_args()
    if given.inside:
        return follow(given.pages[0], given.update)

    def check(page: Path) -> bool:
        faults = "".join(broken_links(page))
        if "```console" in page.read_text() and (done := isolated(page, given.update)).returncode:
            faults += done.stdout or f"exit status {done.returncode}"
        if faults:
            print(f"=== {os.path.relpath(page)}\n{faults}", flush=True)
        return not faults

    pages = given.pages or sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")])
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        passed = sum(pool.map(check, [page.resolve() for page in pages]))
    print(f"manual: {passed} passed, {len(pages) - passed} failed")
    return passed == len(pages)


if __name__ == "__main__":
    sys.exit(not main())
