"""What every benchmark shares: the release build, the peers, timing and the report's format."""

import contextlib
import functools
import importlib
import json
import os
import re
import shutil
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parent.parent
TOOLS = Path(os.environ.get("AMBITGATE_TEST_TOOLS", ROOT / ".tools"))
SHARED = Path(os.environ.get("AMBITGATE_TEST_SHARED", ROOT.parent / "shared"))


@functools.cache
def _built() -> dict[str, Path]:
    """One build of everything, since cargo would choose other features for each part alone."""
    command = ["cargo", "build", "--release", "--workspace", "--locked", "--quiet"]
    command += ["--lib", "--bin", "ambitgate", "--bench", "*"]
    command += ["--message-format=json-render-diagnostics"]
    lines = subprocess.run(command, cwd=ROOT, check=True, stdout=subprocess.PIPE).stdout
    made = (json.loads(line) for line in lines.splitlines())
    return {it["target"]["name"]: Path(it["executable"]) for it in made if it.get("executable")}


def ambitgate() -> Path:
    """The optimised command."""
    return _built()["ambitgate"]


def rust_bench(name: str, *args: str) -> Any:
    """Runs `benches/NAME.rs` of some crate, and returns the JSON that it prints."""
    done = subprocess.run([_built()[name], *args], check=True, stdout=subprocess.PIPE)
    return json.loads(done.stdout)


def call(home: Path, *args: str | Path) -> Any:
    """Runs a command in `home`, which must succeed, and returns its JSON."""
    env = {**os.environ, "COSIGN_PASSWORD": "", "AMBITGATE_HOME": str(home)}
    command = [ambitgate(), "--json", *args]
    return json.loads(subprocess.run(command, env=env, check=True, stdout=subprocess.PIPE).stdout)


@contextlib.contextmanager
def serving(home: Path) -> Iterator[tuple[str, str]]:
    """Yields the URL of a server on `home`, and an admin's token."""
    token = call(home, "token", "create", "--role", "admin")["token"]
    command: list[str | Path] = [ambitgate(), "--home", home, "serve", "--json"]
    command += ["--listen", "127.0.0.1:0", "--log-level", "off"]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as server:
        try:
            assert server.stdout
            yield json.loads(server.stdout.readline())["url"], token
        finally:
            server.terminate()


def package(folder: Path) -> Any:
    """The Python package with its optimised extension, copied into `folder`."""
    name = "libambitgate_python." + ("dylib" if sys.platform == "darwin" else "so")
    copy = folder / "ambitgate"
    shutil.copytree(ROOT / "python/ambitgate", copy, ignore=shutil.ignore_patterns("*.so"))
    shutil.copy(ambitgate().with_name(name), copy / "_native.abi3.so")
    sys.path.insert(0, str(folder))
    return importlib.import_module("ambitgate")


def peer(name: str) -> Path:
    """Installs a recipe of scripts/tools, and returns its folder."""
    subprocess.run([ROOT / "scripts/install", name], check=True)
    return (TOOLS / name).resolve()


def medians(rivals: Mapping[str, Callable[[], object]], rounds: int) -> dict[str, float]:
    """Median seconds for each rival. They take turns, so that noise falls on all alike."""
    times: dict[str, list[float]] = {name: [] for name in rivals}
    for _ in range(rounds + 1):
        for name, run in rivals.items():
            start = time.perf_counter()
            run()
            times[name].append(time.perf_counter() - start)
    return {name: statistics.median(all_[1:]) for name, all_ in times.items()}


def measure(command: Sequence[str | Path]) -> tuple[float, int]:
    """Runs a command, which must succeed. Returns its seconds and its peak megabytes."""
    started, peak = time.perf_counter(), 0
    with subprocess.Popen(command, cwd=ROOT / "bench", stdout=subprocess.DEVNULL) as child:
        # The kernel's own count for a child, ru_maxrss, starts at the size of this process.
        while child.poll() is None:
            found = re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{child.pid}/status").read_text())
            peak = int(found[1]) if found else peak
            time.sleep(0.002)
    if child.returncode:
        raise subprocess.CalledProcessError(child.returncode, command)
    return time.perf_counter() - started, round(peak * 1024 / 1e6)


def seconds(value: float) -> str:
    scale, unit = next(
        (pair for pair in ((1, "s"), (1e-3, "ms"), (1e-6, "µs")) if value >= pair[0]), (1e-9, "ns")
    )
    return f"{value / scale:.3g} {unit}"


def report(
    what: str,
    ours: str,
    other: str,
    ratio: float,
    *,
    at_least: float | None = None,
    at_most: float | None = None,
) -> None:
    """Prints one row of the table in docs/performance.md."""
    target = ""
    if at_least is not None:
        target = f"≥ {at_least:g}" + ("" if ratio >= at_least else ", **missed**")
    if at_most is not None:
        target = f"≤ {at_most:g}" + ("" if ratio <= at_most else ", **missed**")
    print(f"| {what} | {ours} | {other} | {ratio:.2f} | {target} |", flush=True)
