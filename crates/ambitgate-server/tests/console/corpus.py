"""A folder of pages that is built again and again, and the model calls that are made from it."""

import datetime
import hashlib
import json
from typing import Any

from playwright.sync_api import Page
from reading import call_each


def day(offset: int) -> str:
    """The date in UTC, so many days from today."""
    now = datetime.datetime.now(datetime.timezone.utc)
    return (now + datetime.timedelta(days=offset)).date().isoformat()


class Corpus:
    def __init__(self, scene: Any, name: str = "default") -> None:
        self.scene, self.name, self.root = scene, name, scene.folder / name
        scene.run("release", "keygen", "--out", name)

    def write(self, source_id: str, days: int = 100, **stated: Any) -> None:
        """A page that expires in so many days, and states the rest in its front matter."""
        path = self.root / source_id
        path.parent.mkdir(parents=True, exist_ok=True)
        lines = [f"{key}: {json.dumps(it)}" for key, it in {"expires": day(days), **stated}.items()]
        path.write_text("\n".join(["---", *lines, "---", f"{source_id} of {self.name}"]))

    def build(self, days_ago: int = 0) -> None:
        at = ["--at", day(-days_ago)] if days_ago else []
        out = ["--out", f"{self.name}-release", "--key", f"{self.name}.key"]
        self.scene.run("release", "build", self.name, *out, *at)

    def release(self, days_ago: int = 0) -> None:
        self.build(days_ago)
        trust = ["--key", f"{self.name}.pub", "--corpus", self.name]
        self.scene.run("release", "activate", f"{self.name}-release", *trust)

    def version(self, source_id: str) -> str:
        return hashlib.sha256((self.root / source_id).read_bytes()).hexdigest()

    def chunk(self, source_id: str) -> dict[str, str]:
        """As an ingestion would stamp it now."""
        return {
            "chunk_id": f"{source_id}#0",
            "source_id": source_id,
            "source_content_sha256": self.version(source_id),
            "context_release_id": "main",
        }

    def gate(self, page: Page, request_id: str, *chunks: str | dict[str, str]) -> Any:
        candidates = [self.chunk(it) if isinstance(it, str) else it for it in chunks]
        request = {"request_id": request_id, "corpus": self.name, "candidates": candidates}
        return call_each(page, "gate", [request])[0]


def assemble(page: Page, decision: Any, *source_ids: str, times: int = 1) -> str:
    """Records a model call with a chunk of each source, and returns the record's id."""
    chunk_ids = [f"{it}#0" for it in source_ids]
    call = {"evidence_id": decision["evidence"]["id"], "chunk_ids": chunk_ids}
    answers = call_each(page, "assemble", [{**call, "context_sha256": "0" * 64}] * times)
    return str(answers[-1]["evidence"]["id"])
