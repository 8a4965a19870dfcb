"""What each vector store and docstore needs, to be filtered and synced."""

import re
from abc import abstractmethod
from collections.abc import Iterator, Sequence
from typing import Any, overload

from langchain_core.documents import Document
from langchain_core.indexing import RecordManager
from langchain_core.retrievers import BaseRetriever
from langchain_core.stores import BaseStore
from langchain_core.vectorstores import InMemoryVectorStore, VectorStore

from .._errors import Error
from .._native import CONTEXT_RELEASE_ID, SOURCE_CONTENT_SHA256, SOURCE_ID
from .._release import Release, Releases, listed
from ..index import TEXT, Chroma, Page, Pgvector, Qdrant, Report, Store, condition, sync_all
from ._classes import is_a
from ._sources import GuardedStore

# Chroma Cloud takes no more.
_KEYS_IN_A_CALL = 300
_UUID = re.compile(r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}")


@overload
def sync(
    store: VectorStore | BaseRetriever,
    release: Release,
    *,
    confirm_delete: int = 0,
    record_manager: RecordManager | None = None,
) -> Report: ...
@overload
def sync(
    store: VectorStore | BaseRetriever,
    release: Sequence[Release],
    *,
    confirm_delete: int = 0,
    record_manager: RecordManager | None = None,
) -> list[Report]: ...
def sync(
    store: VectorStore | BaseRetriever,
    release: Release | Sequence[Release],
    *,
    confirm_delete: int = 0,
    record_manager: RecordManager | None = None,
) -> Report | list[Report]:
    """`Store.sync` for a vector store, or for all the stores and docstores of a retriever.

    The report is that of the first one, which for a `ParentDocumentRetriever` is its docstore.

    Args:
        record_manager: That of `index()`, which would otherwise skip a page that comes back.
    """
    stores = list({id(it): it for it in _stores_in(store)}.values())
    adapters = [_adapter(it) for it in stores]
    reports = sync_all(adapters, listed(release), confirm_delete=confirm_delete)
    if record_manager is not None:
        _forget_what_is_gone(record_manager, list(zip(stores, adapters, strict=True)))
    restamped = any(it["restamp"] for it in reports)
    if restamped and isinstance(store, VectorStore) and _holds_children(stores[0]):
        reason = "the chunks have the new release's id, but their parents are in a docstore"
        help = "sync the retriever that searches this store, which reaches its docstore too"
        raise Error("index_invalid", reason, help)
    return reports[0] if isinstance(release, Release) else reports


def store_filter(store: Any, release: Releases, own: Any) -> Any:
    """The release's filter and the user's own, in the store's dialect, if it has one."""
    if not isinstance(release, Release):
        return None
    if is_a(store, "Chroma"):
        where = Chroma(store._collection).filter(release)
        return {"$and": [where, own]} if own else where
    if is_a(store, "QdrantVectorStore"):
        must = _qdrant(store).filter(release)
        return type(must)(must=[must, own]) if own else must
    if _is_postgres(store):
        facts = condition(release)
        terms: list[object] = [{CONTEXT_RELEASE_ID: {"$eq": facts["release_id"]}}]
        if facts["expired"]:
            terms.append({SOURCE_ID: {"$nin": facts["expired"]}})
        if facts["digests"]:
            terms.append({SOURCE_CONTENT_SHA256: {"$in": facts["digests"]}})
        return {"$and": [*terms, own] if own else terms}
    return None


def inner_retrievers(retriever: BaseRetriever) -> dict[str, list[BaseRetriever]]:
    """The retrievers that this one is made of, by the field that holds them."""
    fields = {k: it if isinstance(it, list) else [it] for k, it in vars(retriever).items()}
    return {
        name: items
        for name, items in fields.items()
        if items and all(isinstance(it, BaseRetriever) for it in items)
    }


def _stores_in(target: object) -> Iterator[object]:
    if not isinstance(target, BaseRetriever):
        yield target.unguarded if isinstance(target, GuardedStore) else target
        return
    fields = vars(target)
    parts = [fields[it] for it in ("docstore", "vectorstore") if fields.get(it) is not None]
    parts += [it for each in inner_retrievers(target).values() for it in each]
    if not parts:
        yield target
    for part in parts:
        yield from _stores_in(part)


def _adapter(store: Any) -> Store | Pgvector:
    if isinstance(store, InMemoryVectorStore):
        return _InMemory(store)
    if isinstance(store, BaseStore):
        return _Docstore(store)
    if is_a(store, "FAISS"):
        return _Faiss(store)
    if is_a(store, "Chroma"):
        return Chroma(store._collection)
    if is_a(store, "QdrantVectorStore"):
        return _qdrant(store)
    if _is_postgres(store):
        return _pgvector(store)
    raise TypeError(
        f"cannot sync a {type(store).__name__}; build it again from stamped chunks, "
        "or subclass `ambitgate.index.Store`. Until then `filtered` leaves out what is stale"
    )


def _forget_what_is_gone(manager: RecordManager, stores: list[tuple[Any, object]]) -> None:
    """It asks the stores, so it also mends what an earlier or an interrupted sync has left."""
    keys = manager.list_keys()
    for start in range(0, len(keys), _KEYS_IN_A_CALL):
        batch = keys[start : start + _KEYS_IN_A_CALL]
        found: set[str] = set()
        for store, adapter in stores:
            if isinstance(adapter, Store):
                found.update(adapter.get(batch))
            else:
                found.update(str(it.id) for it in store.get_by_ids(batch))
        if gone := [it for it in batch if it not in found]:
            manager.delete_keys(gone)


def _holds_children(store: Any) -> bool:
    """By the key and the kind of id that `MultiVectorRetriever` links them with."""
    if getattr(store, "async_mode", False):
        return False
    found = store.similarity_search("parent", k=1)
    return any(_UUID.fullmatch(str(it.metadata.get("doc_id"))) for it in found)


def _qdrant(store: Any) -> Qdrant:
    return Qdrant(
        store.client,
        store.collection_name,
        metadata_key=store.metadata_payload_key,
        text_key=store.content_payload_key,
    )


def _is_postgres(store: object) -> bool:
    return any(it.__module__.startswith("langchain_postgres.") for it in type(store).__mro__)


def _pgvector(store: Any) -> Pgvector:
    if is_a(store, "PGVector"):
        url = _url(store._engine or store._async_engine)
        where = {"collection_id": _collection_id(url, store.collection_name)}
        return Pgvector(url, "langchain_pg_embedding", where=where, direct=True)
    table = getattr(store, "_PGVectorStore__vs", store)
    return Pgvector(
        _url(table.engine),
        f"{table.schema_name}.{table.table_name}",
        id_column=table.id_column,
        metadata_column=table.metadata_json_column,
        text_column=table.content_column,
        direct=True,
    )


def _url(engine: Any) -> str:
    return str(engine.url.set(drivername="postgresql").render_as_string(hide_password=False))


def _collection_id(url: str, name: str) -> str:
    """Not through the store, whose connection may be asynchronous. Its package needs psycopg."""
    import psycopg

    with psycopg.connect(url) as connection:
        query = "SELECT uuid FROM langchain_pg_collection WHERE name = %s"
        if found := connection.execute(query, [name]).fetchone():
            return str(found[0])
    raise Error("index_invalid", f"the database has no collection named {name!r}")


class _Documents(Store):
    """A store that hands out whole documents by their ids."""

    def pages(self) -> Iterator[Page]:
        ids = self._ids()
        for start in range(0, len(ids), self.BATCH):
            yield self.get(ids[start : start + self.BATCH])

    def get(self, ids: list[str]) -> Page:
        return {key: {**it.metadata, TEXT: it.page_content} for key, it in self._get(ids).items()}

    def update(self, changes: dict[str, dict[str, Any]]) -> None:
        found = self._get(list(changes))
        self._set(
            {
                key: it.model_copy(update={"metadata": {**it.metadata, **changes[key]}})
                for key, it in found.items()
            }
        )

    @abstractmethod
    def _ids(self) -> list[str]: ...

    @abstractmethod
    def _get(self, ids: list[str]) -> dict[str, Document]: ...

    @abstractmethod
    def _set(self, documents: dict[str, Document]) -> None:
        """Writes their metadata, and embeds nothing."""


class _InMemory(_Documents):
    def __init__(self, store: InMemoryVectorStore) -> None:
        self._store = store

    def _ids(self) -> list[str]:
        return list(self._store.store)

    def _get(self, ids: list[str]) -> dict[str, Document]:
        return {str(it.id): it for it in self._store.get_by_ids(ids)}

    def _set(self, documents: dict[str, Document]) -> None:
        for key, document in documents.items():
            self._store.store[key]["metadata"] = document.metadata

    def delete(self, ids: list[str]) -> None:
        self._store.delete(ids)


class _Faiss(_Documents):
    def __init__(self, store: Any) -> None:
        self._store = store

    def _ids(self) -> list[str]:
        return list(self._store.index_to_docstore_id.values())

    def _get(self, ids: list[str]) -> dict[str, Document]:
        found = {it: self._store.docstore.search(it) for it in ids}
        return {key: it for key, it in found.items() if isinstance(it, Document)}

    def _set(self, documents: dict[str, Document]) -> None:
        self._store.docstore._dict.update(documents)

    def delete(self, ids: list[str]) -> None:
        self._store.delete(ids)


class _Docstore(_Documents):
    def __init__(self, store: BaseStore[str, Document]) -> None:
        self._store = store

    def _ids(self) -> list[str]:
        return list(self._store.yield_keys())

    def _get(self, ids: list[str]) -> dict[str, Document]:
        found = zip(ids, self._store.mget(ids), strict=True)
        return {key: it for key, it in found if isinstance(it, Document)}

    def _set(self, documents: dict[str, Document]) -> None:
        self._store.mset(list(documents.items()))

    def delete(self, ids: list[str]) -> None:
        self._store.mdelete(ids)
