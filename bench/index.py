"""Auditing an index: peak memory at 100,000 and at a million chunks, as an export and live."""

import hashlib
import json
import tempfile
from pathlib import Path

from database import execute, postgres
from harness import ambitgate, measure, report, seconds
from releases import build

SOURCES = 10_000
SIZES = (100_000, 1_000_000)
TEXT = "lorem ipsum " * 20
TEXT_SHA256 = hashlib.sha256(TEXT.encode()).hexdigest()


def main() -> None:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        (folder / "docs").mkdir()
        for page in range(SOURCES):
            (folder / f"docs/{page}.md").write_text(str(page))
        release_id = build(folder)["release_id"]
        for size in SIZES:
            write_export(folder / f"{size}.jsonl", size, release_id)
        for command in ("audit", "sync"):
            compare(folder, command, "an export", "--export", f"{folder}/{{}}.jsonl")
        with postgres() as url:
            for size in SIZES:
                fill_table(url, size)
            compare(folder, "audit", "pgvector", "--postgres", url, "--table", "chunks_{}")


def write_export(path: Path, size: int, release_id: str) -> None:
    """Every tenth chunk is of an unknown source of its own, so the faults grow with the index."""
    rest = json.dumps({"document": TEXT, "embedding": [0.0123456] * 8})[1:]
    with path.open("w") as export:
        for chunk in range(size):
            page = str(chunk % SOURCES if chunk % 10 else -chunk - 1)
            stamp = {
                "ambitgate_source_id": f"{page}.md",
                "ambitgate_source_content_sha256": hashlib.sha256(page.encode()).hexdigest(),
                "ambitgate_context_release_id": release_id,
                "ambitgate_chunk_sha256": TEXT_SHA256,
            }
            export.write(f'{{"id": {chunk}, "metadata": {json.dumps(stamp)}, {rest}\n')


def fill_table(url: str, size: int) -> None:
    """The same chunks as in the export."""
    sql = f"""
        CREATE EXTENSION IF NOT EXISTS vector;
        CREATE UNLOGGED TABLE chunks_{size} AS
        SELECT id, text '{TEXT}' AS document,
            array_fill(0.0123456, '{{8}}')::vector AS embedding, jsonb_build_object(
            'ambitgate_source_id', page || '.md',
            'ambitgate_source_content_sha256', encode(sha256(page::text::bytea), 'hex'),
            'ambitgate_chunk_sha256', '{TEXT_SHA256}'
        ) AS metadata
        FROM generate_series(0, {size - 1}) AS id,
            LATERAL (SELECT CASE id % 10 WHEN 0 THEN -id - 1 ELSE id % {SOURCES} END AS page) AS p
    """
    execute(url, sql)


def compare(folder: Path, command: str, store: str, *flags: str) -> None:
    def run(size: int) -> tuple[float, float]:
        line: list[str | Path] = [ambitgate(), "--home", folder / "home", "--json", "index"]
        line += [command, folder / "release", "--key", folder / "bench.pub"]
        line += [flag.format(size) for flag in flags]
        with (folder / "answer.json").open("w") as out:
            # An audit fails for the faults that a sync plans to repair.
            figures = measure(line, stdout=out, status=int(command == "audit"))
        answer = json.loads((folder / "answer.json").read_text())
        assert (answer["chunks"], answer["delete"], answer["unchecked"]) == (size, size // 10, 0)
        return figures

    (_, small), (took, large) = map(run, SIZES)
    report(
        f"`index {command}` of {store}: peak memory at a million chunks, against 100,000",
        f"{large:.1f} MB, in {seconds(took)}",
        f"{small:.1f} MB",
        large / small,
        at_most=1.1,
    )


if __name__ == "__main__":
    main()
