"""Keeping a vector store in step with a release, by the same plan as `ambitgate index sync`."""

import json
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Mapping
from datetime import timedelta
from typing import TYPE_CHECKING, Any, TypeAlias, TypedDict

from . import _native
from ._native import KEY_PREFIX
from ._release import KEYS, Release

if TYPE_CHECKING:
    from chromadb import Collection
    from qdrant_client import QdrantClient, models

__all__ = ["Chroma", "Page", "Pgvector", "Qdrant", "Report", "Store"]

Page: TypeAlias = Mapping[str, Mapping[str, Any] | None]
"""Some chunks: the metadata of each, by its id."""

_PAGE = 5000
# LlamaIndex reads a chunk's metadata from the copy in `_node_content`.
_STAMPED = (*KEYS, *(key.removeprefix(KEY_PREFIX) for key in KEYS), "_node_content")


class Report(TypedDict):
    """How a store stands against a release. For a sync, how it stood before."""

    release_id: str
    chunks: int
    admitted: int
    denied: int
    unstamped: int
    held: int
    reasons: dict[str, int]
    restamp: int
    delete: int
    reingest: list[str]
    """Approved sources that are indexed in another version only: ingest them."""
    add: list[str]
    """Approved sources that have no chunks: ingest them."""
    findings: list[dict[str, Any]]
    not_itemised: int


class Store(ABC):
    """A store that keeps the whole stamp on each chunk. Four methods adapt another one."""

    def audit(self, release: Release) -> Report:
        """Asks the gate's own rule about every chunk, and changes nothing."""
        report: Report = _native.audit(release._native, self._export())
        return report

    def sync(self, release: Release, *, confirm_delete: int = 0) -> Report:
        """Re-stamps the chunks that `release` approves and deletes the rest. Nothing is embedded.

        Deleting more than a quarter raises `Denied`, before any change, unless `confirm_delete`
        is at least that many chunks.
        """
        report: Report = _native.plan(release._native, self._export(), confirm_delete, self._apply)
        return report

    @abstractmethod
    def pages(self) -> Iterable[Page]:
        """Every chunk, once."""

    @abstractmethod
    def get(self, ids: list[str]) -> Page:
        """Those of these chunks that still exist."""

    @abstractmethod
    def update(self, changes: dict[str, dict[str, Any]]) -> None:
        """Sets these keys in the metadata of these chunks, and leaves the other keys."""

    @abstractmethod
    def delete(self, ids: list[str]) -> None: ...

    def _export(self) -> Iterator[bytes]:
        for page in self.pages():
            yield "".join(_record(*chunk) for chunk in page.items()).encode()

    def _apply(self, release_id: str, steps: list[dict[str, str]]) -> None:
        planned = {step["chunk_id"]: step for step in steps}
        changes, deletes = {}, []
        for chunk_id, metadata in self.get(list(planned)).items():
            step, record = planned[chunk_id], _record(chunk_id, metadata)
            restamped = _native.restamp(record, step["source_content_sha256"], release_id)
            if restamped is None:
                continue  # It has been ingested again since the plan was made.
            if step["action"] == "restamp":
                changes[chunk_id] = json.loads(restamped)["metadata"]
            elif step["action"] == "delete":
                deletes.append(chunk_id)
        if changes:
            self.update(changes)
        if deletes:
            self.delete(deletes)


class Chroma(Store):
    def __init__(self, collection: "Collection") -> None:
        self._collection = collection

    def filter(self, release: Release, valid_for: timedelta = timedelta()) -> dict[str, Any]:
        """A `where` that hides what the gate would deny. Make one for each query."""
        return dict(release._native.filter(KEY_PREFIX, valid_for)["chroma"])

    def pages(self) -> Iterator[Page]:
        offset = 0
        while page := self._get(limit=_PAGE, offset=offset):
            yield page
            offset += len(page)

    def get(self, ids: list[str]) -> Page:
        return self._get(ids=ids)

    def update(self, changes: dict[str, dict[str, Any]]) -> None:
        self._collection.update(ids=list(changes), metadatas=list(changes.values()))

    def delete(self, ids: list[str]) -> None:
        self._collection.delete(ids=ids)

    def _get(self, **selection: Any) -> Page:
        found = self._collection.get(include=["metadatas"], **selection)
        return dict(zip(found["ids"], found["metadatas"] or [], strict=True))


class Qdrant(Store):
    """`metadata_key` names the part of the payload that holds the stamp, if it is not the top."""

    def __init__(
        self, client: "QdrantClient", collection: str, *, metadata_key: str | None = None
    ) -> None:
        self._client = client
        self._collection = collection
        self._metadata_key = metadata_key
        self._path = f"{metadata_key}." if metadata_key else ""

    def filter(self, release: Release, valid_for: timedelta = timedelta()) -> "models.Filter":
        """A `query_filter` that hides what the gate would deny. Make one for each query."""
        from qdrant_client import models

        return models.Filter(**release._native.filter(self._path + KEY_PREFIX, valid_for)["qdrant"])

    def pages(self) -> Iterator[Page]:
        offset = None
        while True:
            points, offset = self._client.scroll(
                self._collection, limit=_PAGE, offset=offset, with_payload=self._fields()
            )
            yield self._page(points)
            if offset is None:
                return

    def get(self, ids: list[str]) -> Page:
        points = [_point_id(it) for it in ids]
        return self._page(
            self._client.retrieve(self._collection, points, with_payload=self._fields())
        )

    def update(self, changes: dict[str, dict[str, Any]]) -> None:
        from qdrant_client import models

        updates = (
            models.SetPayload(payload=change, points=[_point_id(it)], key=self._metadata_key)
            for it, change in changes.items()
        )
        operations = [models.SetPayloadOperation(set_payload=update) for update in updates]
        self._client.batch_update_points(self._collection, operations, wait=True)

    def delete(self, ids: list[str]) -> None:
        self._client.delete(self._collection, [_point_id(it) for it in ids], wait=True)

    def _fields(self) -> list[str]:
        return [self._path + key for key in _STAMPED]

    def _page(self, points: Iterable["models.Record"]) -> Page:
        payloads = {str(point.id): point.payload or {} for point in points}
        key = self._metadata_key
        return {it: payload.get(key) for it, payload in payloads.items()} if key else payloads


class Pgvector:
    """A PostgreSQL table. Its rows are never updated: a side table gives them their release id.

    The keywords are those of `ambitgate index sync --table`.
    """

    def __init__(
        self,
        url: str,
        table: str,
        *,
        id_column: str | None = None,
        metadata_column: str | None = None,
        where: Mapping[str, str] | None = None,
    ) -> None:
        self._table = _native.Pgvector(url, table, id_column, metadata_column, dict(where or {}))

    def audit(self, release: Release) -> Report:
        report: Report = self._table.audit(release._native)
        return report

    def sync(self, release: Release, *, confirm_delete: int = 0, retire: bool = False) -> Report:
        """Stages `release` beside the others. With `retire` they go, and so do their chunks."""
        report: Report = self._table.sync(release._native, confirm_delete, retire)
        return report

    def filter(self, release: Release) -> dict[str, str]:
        """The `columns` and the `from` of a query whose rows are candidates. One for a release."""
        return self._table.filter(release._native)


def _record(chunk_id: str, metadata: Mapping[str, Any] | None) -> str:
    """A line of an export, with nothing but the stamp."""
    values = metadata or {}
    stamp = {key: values[key] for key in _STAMPED if isinstance(values.get(key), str)}
    return json.dumps({"id": chunk_id, "metadata": stamp}) + "\n"


def _point_id(chunk_id: str) -> int | str:
    """Qdrant's ids are UUIDs, or integers of 64 bits."""
    return int(chunk_id) if chunk_id.isdecimal() and len(chunk_id) <= 20 else chunk_id
