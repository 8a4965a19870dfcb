"""What a coding agent does all day, in each sandbox. Start-up is included in every figure."""

import io
import json
import os
import sys
import tarfile
import zipfile
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from harness import medians, peer, seconds
from sandboxes import PIP_HELPERS, Bench, fill

COLUMNS = ["bubblewrap", "nono", "bare trap", "default", "no deny"]
PACKAGES, MODULES = 20, 100
NPM = "npm install --offline --silent --no-audit --no-fund --no-update-notifier --no-save"
PIP = "python3 -m pip install -q --no-index --disable-pip-version-check --root-user-action ignore"
# Each round leaves the other branch checked out.
SWITCH = ["git", "checkout", "-q", "-"]


class Row(NamedTuple):
    what: str
    words: list[str]
    granted: str = ""
    # The most that each of our two columns may be, times unconfined.
    default: float | None = None
    no_deny: float | None = None
    # The default policy's target counts from the bare trap, or leaves out start-up.
    of_trap: bool = False
    less_start_up: bool = False


def shell(script: str) -> list[str]:
    return ["sh", "-ec", script]


def searches(size: str) -> list[Row]:
    found = {
        "`rg`": "rg -l f7777 src",
        "`git grep`": "git grep -l f7777",
        "`grep -r`": "grep -rl f7777 src",
    }
    listed = {"`find`": "find src -name file7777.c", "`git status`": "git status --short"}
    return [
        Row(f"{what}, {size}", line.split(), "", 1.15, 1.2, of_trap=True)
        for what, line in found.items()
    ] + [
        Row(f"{what}, {size}", line.split(), "", 1.4, 1.2, less_start_up=True)
        for what, line in listed.items()
    ]


CHANGES = [
    Row(
        "`tar x` and `rm -r`, 3,000 files",
        shell("mkdir out; tar --no-same-owner -xf .git/files.tar -C out; rm -r out"),
        "sh mkdir tar rm",
        2,
        2,
    ),
    Row("`git checkout`, 3,000 files", SWITCH, "", 2, 2),
    Row(
        "500 starts of `cat`",
        shell("n=0; while [ $((n += 1)) -le 500 ]; do cat src/0/0/file0.c; done"),
        "sh cat",
        1.8,
        1.6,
    ),
]
INSTALLS = [
    Row(
        "`npm install`, 2,000 files",
        shell(f"NODE_NO_WARNINGS=1 {NPM} --cache cache ./*.tgz; rm -r node_modules cache"),
        "sh npm node rm",
    ),
    Row(
        "`pip install`, 2,000 files",
        shell(f"{PIP} --no-cache-dir --target site ./*.whl; rm -r site"),
        f"sh python3 rm {PIP_HELPERS}",
    ),
]


def repository(bench: Bench, name: str, files: int, branches: list[str]) -> Path:
    workspace = bench.folder(name)
    bench.command(workspace, "git", "init", "-q")()
    for branch in branches:
        fill(workspace, files, f"int f{{}}(void); // {branch}\n")
        script = f"git checkout -qB {branch}; git add .; git -c gc.auto=0 commit -qm {branch}"
        bench.command(workspace, *shell(script))()
    bench.command(workspace, "git", "repack", "-adq", "--window=0")()
    return workspace


def packages(bench: Bench) -> Path:
    """Packages for npm and for pip, each of small modules."""
    workspace = bench.folder("packages")
    (workspace / "package.json").write_text("{}")
    for name in (f"package{number}" for number in range(PACKAGES)):
        modules = {f"part{n % 10}/module{n}": f"value = {n}\n" * 100 for n in range(MODULES)}
        files = {f"package/{path}.js": text for path, text in modules.items()}
        files["package/package.json"] = json.dumps({"name": name, "version": "1.0.0"})
        with tarfile.open(workspace / f"{name}.tgz", "w:gz") as archive:
            for path, text in files.items():
                entry = tarfile.TarInfo(path)
                entry.size = len(text)
                archive.addfile(entry, io.BytesIO(text.encode()))
        about = {
            "METADATA": f"Metadata-Version: 2.1\nName: {name}\nVersion: 1.0\n",
            "WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
            "RECORD": "",
        }
        with zipfile.ZipFile(workspace / f"{name}-1.0-py3-none-any.whl", "w") as wheel:
            for path, text in modules.items():
                wheel.writestr(f"{name}/{path}.py", text)
            for path, text in about.items():
                wheel.writestr(f"{name}-1.0.dist-info/{path}", text)
    return workspace


def cell(ratio: float, judged: float, at_most: float | None) -> str:
    missed = at_most is not None and judged > at_most
    return f"**{ratio:.2f}**" if missed else f"{ratio:.2f}"


def report_row(row: Row, took: dict[str, float], start_up: dict[str, float]) -> None:
    plain = took["unconfined"]
    cells = {name: f"{time / plain:.2f}" for name, time in took.items()}
    target, judged = f"{row.default:g}" if row.default else "", took["default"] / plain
    if row.of_trap:
        judged = took["default"] / took.get("bare trap", float("inf"))
        target += f" of the trap's (it is {judged:.2f})" if judged else " of the trap's"
    if row.less_start_up:
        judged = (took["default"] - start_up["default"] + start_up["unconfined"]) / plain
        target += f" less start-up (it is {judged:.2f})"
    cells["default"] = cell(took["default"] / plain, judged, row.default)
    cells["no deny"] = cell(took["no deny"] / plain, took["no deny"] / plain, row.no_deny)
    targets = f"{target}; {row.no_deny:g}" if row.no_deny else ""
    shown = " | ".join(cells.get(name, "") for name in COLUMNS)
    print(f"| {row.what} | {seconds(plain)} | {shown} | {targets} |", flush=True)


def everyday_work(bench: Bench) -> None:
    tools = [peer("bubblewrap"), peer("node"), Path(sys.base_prefix)]
    path = ":".join([*(f"{tool}/bin" for tool in tools), "/usr/local/bin", "/usr/bin"])

    def timed(workspace: Path, row: Row, rounds: int) -> dict[str, float]:
        return medians(bench.rivals(workspace, row.granted.split(), *row.words, path=path), rounds)

    def changed() -> Path:
        workspace = repository(bench, "changes", 3000, ["one", "two"])
        bench.command(workspace, "tar", "-cf", ".git/files.tar", "src")()
        return workspace

    print(f"\n| Work | Unconfined | {' | '.join(COLUMNS)} | Our targets |\n{'|---' * 8}|")
    start_up = timed(bench.folder("empty"), Row("", ["true"]), 21)
    shown = " | ".join(seconds(start_up[name]) if name in start_up else "" for name in COLUMNS)
    print(f"| Start-up alone | {seconds(start_up['unconfined'])} | {shown} | |")
    groups: list[tuple[Callable[[], Path], list[Row], int]] = [
        (lambda: repository(bench, "small-tree", 10_000, ["one"]), searches("10,000 files"), 11),
        (lambda: repository(bench, "large-tree", 100_000, ["one"]), searches("100,000 files"), 3),
        (changed, CHANGES, 5),
        (lambda: packages(bench), INSTALLS, 3),
    ]
    for make, rows, rounds in groups:
        workspace = make()
        os.sync()
        for row in rows:
            report_row(row, timed(workspace, row, rounds), start_up)
