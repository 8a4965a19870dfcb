"""Keeping a vector store in step with a release, by the same plan as `ambitgate index sync`."""

import json
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Mapping, Sequence
from datetime import timedelta
from functools import cached_property
from typing import TYPE_CHECKING, Any, TypeAlias, TypedDict, overload

from . import _native
from ._native import (
    CONTEXT_RELEASE_ID,
    KEY_PREFIX,
    MAX_SOURCES,
    SOURCE_CONTENT_SHA256,
    SOURCE_ID,
    TEXT,
)
from ._release import KEYS, Release, checked, listed

if TYPE_CHECKING:
    from chromadb import Collection
    from qdrant_client import QdrantClient, models

__all__ = [
    "TEXT",
    "Chroma",
    "Condition",
    "Page",
    "Pgvector",
    "Qdrant",
    "Report",
    "Store",
    "condition",
    "sync_all",
]

Page: TypeAlias = Mapping[str, Mapping[str, Any] | None]
"""Some chunks: the metadata of each, by its id. It has the chunk's text too, under `TEXT`."""

Stores: TypeAlias = Sequence["Store | Pgvector"]

# LlamaIndex reads a chunk's metadata from the copy in `_node_content`.
_NODE_CONTENT = "_node_content"
_STAMPED = (*KEYS, *(key.removeprefix(KEY_PREFIX) for key in KEYS), _NODE_CONTENT)
_FILTERED = (CONTEXT_RELEASE_ID, SOURCE_ID, SOURCE_CONTENT_SHA256)
_REWRITTEN = (CONTEXT_RELEASE_ID, CONTEXT_RELEASE_ID.removeprefix(KEY_PREFIX), _NODE_CONTENT)


class Report(TypedDict):
    """How a store stands against a release. For a sync, how it stood before."""

    in_step: bool
    release_id: str
    manifest_sha256: str
    needs_signatures: bool
    chunks: int
    admitted: int
    denied: int
    unstamped: int
    held: int
    reasons: dict[str, int]
    text_faults: dict[str, int]
    unchecked: int
    """Chunks that have a digest of their own, and whose text the store did not give."""
    restamp: int
    delete: int
    reingest: list[str]
    """Approved sources that are indexed in another version only, or were altered: ingest them."""
    add: list[str]
    """Approved sources that have no chunks: ingest them."""
    findings: list[dict[str, Any]]
    not_itemised: int


class Condition(TypedDict):
    """What a filter in any store must say."""

    release_id: str
    expired: list[str]
    """The source ids to leave out."""
    sources: list[str] | None
    """The ids of the other sources, unless there are too many to list, or none."""
    digests: list[str] | None
    """The digests of those."""


def condition(
    release: Release, valid_for: timedelta = timedelta(), max_sources: int = MAX_SOURCES
) -> Condition:
    """For queries that start within `valid_for`."""
    facts: Condition = _native.condition(_own(release), valid_for, max_sources, None, "")
    return facts


@overload
def sync_all(stores: Stores, release: Release, *, confirm_delete: int = 0) -> Report: ...
@overload
def sync_all(
    stores: Stores, release: Sequence[Release], *, confirm_delete: int = 0
) -> list[Report]: ...
def sync_all(
    stores: Stores, release: Release | Sequence[Release], *, confirm_delete: int = 0
) -> Report | list[Report]:
    """`Store.sync` for an index and its docstores. If a `Store`'s plan is refused, none is applied.

    The report is that of the first store. Where corpora share the stores, give the release of each
    and get a report for each.
    """
    natives = [_own(it) for it in listed(release)]
    shares = [
        own.among(it.corpus, [other for other in natives if other is not own])
        for it, own in zip(listed(release), natives, strict=True)
    ]
    plans = [
        (store, _native.Plan(it, store._export(), confirm_delete))
        for store in stores
        if isinstance(store, Store)
        for it in shares
    ]
    of_tables = [
        store._table.sync(it, confirm_delete, False)
        for store in stores
        if isinstance(store, Pgvector)
        for it in shares
    ]
    for store, plan in plans:
        plan.apply(store.BATCH, store._read, store._write)
    for qdrant in (it for it in stores if isinstance(it, Qdrant)):
        qdrant.create_indexes()
    is_paged = isinstance(stores[0], Store)
    reports: list[Report] = [it.report() for _, it in plans] if is_paged else of_tables
    return reports[0] if isinstance(release, Release) else reports[: len(shares)]


class Store(ABC):
    """A store that keeps the whole stamp on each chunk. Four methods adapt another one."""

    BATCH = 1000
    """The most chunks in one call of `get`, `update` or `delete`."""

    def audit(self, release: Release) -> Report:
        """Asks the gate's own rule about every chunk, and changes nothing."""
        report: Report = _native.audit(_own(release), self._export())
        return report

    @overload
    def sync(self, release: Release, *, confirm_delete: int = 0) -> Report: ...
    @overload
    def sync(self, release: Sequence[Release], *, confirm_delete: int = 0) -> list[Report]: ...
    def sync(
        self, release: Release | Sequence[Release], *, confirm_delete: int = 0
    ) -> Report | list[Report]:
        """Deletes the chunks that `release` refuses, and gives the rest its id if they lack it.

        Deleting more than a quarter raises `Denied`, before any change, unless `confirm_delete`
        is at least that many chunks. For a store that corpora share, give the release of each.
        """
        return sync_all([self], release, confirm_delete=confirm_delete)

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

    def _read(self, ids: list[str]) -> dict[str, str]:
        return {it: _record(it, metadata) for it, metadata in self.get(ids).items()}

    def _write(self, records: dict[str, str], deletes: list[str]) -> None:
        if records:
            self.update({it: _rewritten(record) for it, record in records.items()})
        if deletes:
            self.delete(deletes)


class Chroma(Store):
    """`batch` is the most records in one call. Chroma Cloud takes 300, and a local Chroma 5,461.

    `max_sources` is the most that a filter lists, to compare their digests.
    """

    def __init__(
        self, collection: "Collection", *, batch: int = 300, max_sources: int = MAX_SOURCES
    ) -> None:
        if batch < 1:
            raise ValueError("`batch` must be at least 1")
        self._collection = collection
        self._max_sources = max_sources
        self.BATCH = batch

    def filter(self, release: Release, valid_for: timedelta = timedelta()) -> dict[str, Any]:
        """A `where` that hides what the gate would deny. Make one for each query."""
        where: dict[str, Any] = _native.condition(
            _own(release), valid_for, self._max_sources, "chroma", KEY_PREFIX
        )
        return where

    def pages(self) -> Iterator[Page]:
        offset = 0
        while page := self._get(limit=self.BATCH, offset=offset):
            yield page
            offset += len(page)

    def get(self, ids: list[str]) -> Page:
        return self._get(ids=ids)

    def update(self, changes: dict[str, dict[str, Any]]) -> None:
        self._collection.update(ids=list(changes), metadatas=list(changes.values()))

    def delete(self, ids: list[str]) -> None:
        self._collection.delete(ids=ids)

    def _get(self, **selection: Any) -> Page:
        found = self._collection.get(include=["metadatas", "documents"], **selection)
        chunks = zip(found["ids"], found["metadatas"] or [], found["documents"] or [], strict=True)
        return {it: {**(metadata or {}), TEXT: text} for it, metadata, text in chunks}


class Qdrant(Store):
    """`metadata_key` names the part of the payload that holds the stamp, if it is not the top.

    `text_key` names the text, if it is not `page_content`, `document`, `text`, `content` or `body`.
    `max_sources` is the most that a filter lists, to compare their digests.
    """

    def __init__(
        self,
        client: "QdrantClient",
        collection: str,
        *,
        metadata_key: str | None = None,
        text_key: str | None = None,
        max_sources: int = MAX_SOURCES,
    ) -> None:
        self._client = client
        self._collection = collection
        self._metadata_key = metadata_key
        self._text_keys = [text_key] if text_key else _native.TEXT_NAMES[1:]
        self._max_sources = max_sources
        self._path = f"{metadata_key}." if metadata_key else ""
        self._is_indexed = False

    def filter(self, release: Release, valid_for: timedelta = timedelta()) -> "models.Filter":
        """A `query_filter` that hides what the gate would deny. Make one for each query."""
        from qdrant_client import models

        self.create_indexes()
        limit = min(self._max_sources, self._strict_mode.condition_max_size or self._max_sources)
        prefix = self._path + KEY_PREFIX
        return models.Filter(**_native.condition(_own(release), valid_for, limit, "qdrant", prefix))

    def create_indexes(self) -> None:
        """Makes the payload indexes that `filter` lacks, if strict mode demands them.

        `filter` and `sync` call this. A retriever with a read-only key needs it done beforehand.
        """
        from qdrant_client import models

        if self._is_indexed or self._strict_mode.unindexed_filtering_retrieve is not False:
            return
        indexed = self._client.get_collection(self._collection).payload_schema
        for key in (self._path + key for key in _FILTERED):
            if key not in indexed:
                keyword = models.PayloadSchemaType.KEYWORD
                self._client.create_payload_index(self._collection, key, keyword, wait=True)
        self._is_indexed = True

    def pages(self) -> Iterator[Page]:
        offset, limit = None, min(self.BATCH, self._strict_mode.max_query_limit or self.BATCH)
        while True:
            points, offset = self._client.scroll(
                self._collection, limit=limit, offset=offset, with_payload=self._fields()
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

    @cached_property
    def _strict_mode(self) -> "models.StrictModeConfigOutput":
        """The collection's limits. Qdrant Cloud turns them on for each new collection."""
        from qdrant_client import models

        limits = self._client.get_collection(self._collection).config.strict_mode_config
        return limits if limits and limits.enabled else models.StrictModeConfigOutput()

    def _fields(self) -> list[str]:
        return [*(self._path + key for key in _STAMPED), *self._text_keys]

    def _page(self, points: Iterable["models.Record"]) -> Page:
        return {str(point.id): self._chunk(point.payload or {}) for point in points}

    def _chunk(self, payload: dict[str, Any]) -> Mapping[str, Any]:
        metadata = payload.get(self._metadata_key) if self._metadata_key else payload
        texts = (payload[key] for key in self._text_keys if isinstance(payload.get(key), str))
        chunk = dict(metadata) if isinstance(metadata, dict) else {}
        # LlamaIndex keeps the text in the node, and `text` beside that is a user's own key.
        return chunk if _NODE_CONTENT in chunk else {**chunk, TEXT: next(texts, None)}


class Pgvector:
    """A PostgreSQL table. The keywords are those of `ambitgate index sync --table`.

    `direct` says that queries do not go through `filter`, as those of a framework's store do not.
    """

    def __init__(
        self,
        url: str,
        table: str,
        *,
        id_column: str | None = None,
        metadata_column: str | None = None,
        text_column: str | None = None,
        where: Mapping[str, str] | None = None,
        direct: bool | None = None,
    ) -> None:
        self._table = _native.Pgvector(
            url, table, id_column, metadata_column, text_column, dict(where or {}), direct
        )

    def audit(self, release: Release) -> Report:
        report: Report = self._table.audit(_own(release))
        return report

    def sync(self, release: Release, *, confirm_delete: int = 0, retire: bool = False) -> Report:
        """Stages `release` beside other editions. With `retire` they go, and so do their chunks."""
        report: Report = self._table.sync(_own(release), confirm_delete, retire)
        return report

    def filter(self, release: Release) -> dict[str, str]:
        """The `columns` and the `from` of a query whose rows are candidates. One for an edition."""
        return self._table.filter(_own(release))


def _own(release: Release) -> _native.Release:
    return checked(release)._native.among(release.corpus, [])


def _record(chunk_id: str, metadata: Mapping[str, Any] | None) -> str:
    """A line of an export, with nothing but the stamp and the text."""
    values = metadata or {}
    stamp = {key: values[key] for key in (*_STAMPED, TEXT) if isinstance(values.get(key), str)}
    return json.dumps({"id": chunk_id, "metadata": stamp}) + "\n"


def _rewritten(record: str) -> dict[str, Any]:
    """The keys of a re-stamped record that hold the release's id."""
    return {key: it for key, it in json.loads(record)["metadata"].items() if key in _REWRITTEN}


def _point_id(chunk_id: str) -> int | str:
    """Qdrant's ids are UUIDs, or integers of 64 bits."""
    return int(chunk_id) if chunk_id.isdecimal() and len(chunk_id) <= 20 else chunk_id
