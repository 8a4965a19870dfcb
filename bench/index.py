"""Auditing an index: peak memory at 100,000 and at a million chunks, as an export and live."""

import contextlib
import hashlib
import json
import os
import re
import shutil
import subprocess
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

from harness import ambitgate, peer, report, seconds

SOURCES = 10_000
SIZES = (100_000, 1_000_000)
NOBODY = 65_534


def main() -> None:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        release_id = build_release(folder)
        for size in SIZES:
            write_export(folder / f"{size}.jsonl", size, release_id)
        for command in ("audit", "sync"):
            compare(folder, command, "an export", "--export", "{}.jsonl")
        with postgres() as url:
            for size in SIZES:
                fill_table(url, size)
            compare(folder, "audit", "pgvector", "--postgres", url, "--table", "chunks_{}")


def build_release(folder: Path) -> str:
    (folder / "docs").mkdir()
    for page in range(SOURCES):
        (folder / f"docs/{page}.md").write_text(str(page))
    run(folder, "release", "keygen", "--out", "docs").wait()
    defaults = ("--owner", "docs", "--reviewed", "2024-01-01", "--max-age", "500y")
    built = run(folder, "release", "build", "docs", "--out", "out", "--key", "docs.key", *defaults)
    built.wait()
    return str(json.loads((folder / "answer.json").read_text())["release_id"])


def write_export(path: Path, size: int, release_id: str) -> None:
    """Every tenth chunk is of an unknown source of its own, so the faults grow with the index."""
    rest = json.dumps({"document": "lorem ipsum " * 20, "embedding": [0.0123456] * 8})[1:]
    with path.open("w") as export:
        for chunk in range(size):
            page = str(chunk % SOURCES if chunk % 10 else -chunk - 1)
            stamp = {
                "ambitgate_source_id": f"{page}.md",
                "ambitgate_source_content_sha256": hashlib.sha256(page.encode()).hexdigest(),
                "ambitgate_context_release_id": release_id,
            }
            export.write(f'{{"id": {chunk}, "metadata": {json.dumps(stamp)}, {rest}\n')


def fill_table(url: str, size: int) -> None:
    """The same chunks as in the export."""
    sql = f"""
        SET client_min_messages = warning;
        CREATE EXTENSION IF NOT EXISTS vector;
        CREATE UNLOGGED TABLE chunks_{size} AS
        SELECT id, array_fill(0.0123456, '{{8}}')::vector AS embedding, jsonb_build_object(
            'ambitgate_source_id', page || '.md',
            'ambitgate_source_content_sha256', encode(sha256(page::text::bytea), 'hex')
        ) AS metadata
        FROM generate_series(0, {size - 1}) AS id,
            LATERAL (SELECT CASE id % 10 WHEN 0 THEN -id - 1 ELSE id % {SOURCES} END AS page) AS p
    """
    subprocess.run([peer("postgres") / "bin/psql", "-Xq", "-d", url, "-c", sql], check=True)


def compare(folder: Path, command: str, store: str, *flags: str) -> None:
    (small, _), (large, took) = (
        measure(folder, size, command, *(flag.format(size) for flag in flags)) for size in SIZES
    )
    report(
        f"`index {command}` of {store}: peak memory at a million chunks, against 100,000",
        f"{large / 1024:.1f} MiB, in {seconds(took)}",
        f"{small / 1024:.1f} MiB",
        large / small,
        at_most=1.1,
    )


def measure(folder: Path, size: int, command: str, *flags: str) -> tuple[int, float]:
    """Peak resident kB and seconds. `ru_maxrss` would count this interpreter's memory too."""
    start, peak = time.perf_counter(), 0
    process = run(folder, "index", command, "out", "--key", "docs.pub", *flags)
    while process.poll() is None:
        if found := re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{process.pid}/status").read_text()):
            peak = int(found[1])
        time.sleep(0.001)
    took = time.perf_counter() - start
    answer = json.loads((folder / "answer.json").read_text())
    if (answer.get("chunks"), answer.get("delete")) != (size, size // 10):
        raise RuntimeError(f"unexpected answer: {answer!s:.300}")
    return peak, took


def run(folder: Path, *args: str) -> subprocess.Popen[bytes]:
    settings = {"AMBITGATE_HOME": str(folder / "home"), "COSIGN_PASSWORD": ""}
    with (folder / "answer.json").open("w") as answer:
        command = [str(ambitgate()), "--json", *args]
        return subprocess.Popen(command, cwd=folder, env=settings, stdout=answer)


@contextlib.contextmanager
def postgres() -> Iterator[str]:
    """A server on a socket in a private folder. Yields its URL."""
    user = NOBODY if os.geteuid() == 0 else None
    programs = peer("postgres") / "bin"
    with tempfile.TemporaryDirectory() as folder:
        if user:
            shutil.chown(folder, user)

        def call(program: str, *args: str) -> None:
            command = [str(programs / program), "-D", "data", *args]
            subprocess.run(command, cwd=folder, user=user, check=True, stdout=subprocess.DEVNULL)

        call("initdb", "-U", "postgres", "-A", "trust", "-E", "UTF8", "--no-locale", "--no-sync")
        call("pg_ctl", "start", "-l", "log", "-o", f"-k {folder} -c listen_addresses=")
        try:
            yield f"postgres:///postgres?host={folder}&user=postgres"
        finally:
            call("pg_ctl", "stop", "-m", "immediate")


if __name__ == "__main__":
    main()
