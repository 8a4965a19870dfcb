"""What every benchmark shares: the release build, the peers, timing and the report's format."""

import contextlib
import functools
import http.client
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
from typing import IO, Any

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


class Connection:
    """One kept-alive connection to a server."""

    def __init__(self, url: str, token: str) -> None:
        self._http = http.client.HTTPConnection(url.removeprefix("http://"))
        self._headers = {"authorization": f"Bearer {token}"}

    def send(self, path: str, body: bytes | None = None, *, status: int = 200) -> bytes:
        """POSTs `body`, or without one GETs. The answer must have this status."""
        self._http.request("GET" if body is None else "POST", path, body, self._headers)
        response = self._http.getresponse()
        answer = response.read()
        assert response.status == status, (path, response.status, answer[:1000])
        return answer

    def ask(self, operation: str, /, *, expect: int = 200, **request: object) -> Any:
        return json.loads(
            self.send(f"/v1/{operation}", json.dumps(request).encode(), status=expect)
        )

    def close(self) -> None:
        self._http.close()


@contextlib.contextmanager
def serving(home: Path) -> Iterator[tuple[str, str]]:
    """Yields the URL of a server on `home`, and an admin's token."""
    token = call(home, "token", "create", "--role", "admin")["token"]
    command: list[str | Path] = [ambitgate(), "--home", home, "serve", "--json"]
    command += ["--listen", "127.0.0.1:0", "--log-level", "off"]
    with running(command) as server:
        assert server.stdout
        yield json.loads(server.stdout.readline())["url"], token


@contextlib.contextmanager
def running(command: Sequence[str | Path], **options: Any) -> Iterator[subprocess.Popen[str]]:
    """A process whose output is piped, and which ends with the block."""
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, **options) as process:
        try:
            yield process
        finally:
            process.terminate()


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


def use_the_frameworks() -> None:
    """Starts this benchmark again in the environment that has the frameworks and the stores."""
    environment = peer("python")
    if Path(sys.prefix).resolve() != environment:
        python = str(environment / "bin/python")
        os.execv(python, [python, *sys.argv])
    # Nothing of the user's may be reached, and the frameworks must call nobody.
    theirs = ("AMBITGATE_", "CONTEXT_GOVERNANCE_", "OTEL_", "LANGSMITH_", "LANGCHAIN_")
    for name in list(os.environ):
        if name.startswith(theirs) and not name.startswith("AMBITGATE_TEST_"):
            del os.environ[name]
    os.environ.update(ANONYMIZED_TELEMETRY="False", DO_NOT_TRACK="1")


def medians(rivals: Mapping[str, Callable[[], object]], rounds: int) -> dict[str, float]:
    """Median seconds for each rival. They take turns, so that noise falls on all alike."""
    times: dict[str, list[float]] = {name: [] for name in rivals}
    for _ in range(rounds + 1):
        for name, run in rivals.items():
            start = time.perf_counter()
            run()
            times[name].append(time.perf_counter() - start)
    return {name: statistics.median(all_[1:]) for name, all_ in times.items()}


def measure(
    command: Sequence[str | Path], *, stdout: IO[str] | int = subprocess.DEVNULL, status: int = 0
) -> tuple[float, float]:
    """Runs a command, which must end with `status`. Returns its seconds and its peak megabytes."""
    started, peak = time.perf_counter(), 0.0
    with subprocess.Popen(command, cwd=ROOT / "bench", stdout=stdout) as child:
        # The kernel's own count for a child, ru_maxrss, starts at the size of this process.
        while child.poll() is None:
            peak = megabytes(child.pid, "VmHWM") or peak
            time.sleep(0.002)
    if child.returncode != status:
        raise subprocess.CalledProcessError(child.returncode, command)
    return time.perf_counter() - started, peak


def megabytes(process: int, figure: str) -> float:
    """A figure of /proc/PID/status. One that has just ended has none, and gives 0."""
    found = re.search(rf"{figure}:\s*(\d+)", Path(f"/proc/{process}/status").read_text())
    return int(found[1]) * 1024 / 1e6 if found else 0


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


def report_times(
    what: str, ours: float, rival: str, theirs: float, *, at_most: float | None = None
) -> None:
    """A row whose ratio is our seconds to the rival's."""
    report(what, seconds(ours), f"{rival}: {seconds(theirs)}", ours / theirs, at_most=at_most)
