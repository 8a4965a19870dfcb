"""Signed releases of any size, and requests that pass against them."""

import datetime
import hashlib
import json
import random
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from harness import call

RELEASE_ID = "2027-q1-4f1c2ab9e07d"


@dataclass(frozen=True)
class Release:
    folder: Path
    key: Path
    sources: int

    @property
    def manifest(self) -> Path:
        return self.folder / "manifest.json"

    @property
    def signature(self) -> Path:
        return self.folder / "manifest.sigstore.json"

    def requests(self, count: int, candidates: int, used: int = 0) -> list[list[dict[str, str]]]:
        """Each draws its sources at random: from `used` of them, by default from all."""
        rng = random.Random(self.sources)
        pool = range(0, self.sources, self.sources // (used or self.sources))
        return [[_candidate(rng.choice(pool), n) for n in range(candidates)] for _ in range(count)]


def release(parent: Path, sources: int) -> Release:
    made = Release(parent / f"release-{sources}", parent / "bench.pub", sources)
    made.folder.mkdir()
    head = {
        "schema_version": "aidefend.context-governance-release.v1",
        "release_id": RELEASE_ID,
        "sources_sha256": _digest("sources"),
        "freshness_report_sha256": _digest("report"),
        "precedence_policy_sha256": _digest("policy"),
        "source_count": sources,
    }
    with made.manifest.open("w") as out:
        out.write(json.dumps(head)[:-1] + ', "source_states": [')
        for n in range(sources):
            out.write(
                f'{"," if n else ""}{{"source_id":"{_id(n)}","content_sha256":"{_digest(_id(n))}",'
                '"expires_at":"2999-01-01T00:00:00Z"}'
            )
        out.write("]}")

    call(parent, "release", "sign", made.folder, "--key", _private_key(parent))
    return made


def build(parent: Path, out: str = "release", *flags: str) -> Any:
    """Builds `out` from the pages in `docs`, both in `parent`, and returns the command's answer."""
    today = datetime.datetime.now(datetime.timezone.utc).date()
    defaults = ["--owner", "docs", "--max-age", "1y", "--reviewed", str(today)]
    options: list[str | Path] = ["--out", parent / out, "--key", _private_key(parent)]
    return call(parent, "release", "build", parent / "docs", *options, *defaults, *flags)


def write_page(path: Path, owner: str, days_left: int, text: str = "") -> None:
    expires = datetime.datetime.now(datetime.timezone.utc).date() + datetime.timedelta(days_left)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(f"---\nowner: {owner}\nexpires: {expires}\n---\n{text}")


def _private_key(parent: Path) -> Path:
    """It is made on first use, with `bench.pub` beside it."""
    if not (parent / "bench.key").exists():
        call(parent, "release", "keygen", "--out", parent / "bench")
    return parent / "bench.key"


def _candidate(source: int, position: int) -> dict[str, str]:
    return {
        "chunk_id": f"{_id(source)}#{position}",
        "source_id": _id(source),
        "source_content_sha256": _digest(_id(source)),
        "context_release_id": RELEASE_ID,
    }


def _id(n: int) -> str:
    return f"handbook/page-{n:08}.md"


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()
