"""Filtering and syncing a vector store."""

from collections.abc import Iterator
from typing import Any

from langchain_core.documents import Document
from langchain_core.vectorstores import InMemoryVectorStore, VectorStore, VectorStoreRetriever

from .._calls import threaded
from .._native import CONTEXT_RELEASE_ID, SOURCE_ID
from .._release import Release
from ..index import Chroma, Page, Qdrant, Report, Store


def filtered(store: VectorStore, release: Release, **kwargs: Any) -> VectorStoreRetriever:
    """As `store.as_retriever(**kwargs)`, but each query leaves out what the gate would deny."""
    return _Filtered(vectorstore=store, store=_store_of(store), release=release, **kwargs)


def sync(store: VectorStore, release: Release, *, confirm_delete: int = 0) -> Report:
    """`Store.sync` for a vector store in memory, in Chroma or in Qdrant."""
    return _store_of(store).sync(release, confirm_delete=confirm_delete)


class _InMemory(Store):
    def __init__(self, store: InMemoryVectorStore) -> None:
        self._store = store

    def pages(self) -> Iterator[Page]:
        yield self.get(list(self._store.store))

    def get(self, ids: list[str]) -> Page:
        return {str(it.id): it.metadata for it in self._store.get_by_ids(ids)}

    def update(self, changes: dict[str, dict[str, Any]]) -> None:
        for chunk_id, change in changes.items():
            stored = self._store.store[chunk_id]
            stored["metadata"] = {**stored["metadata"], **change}

    def delete(self, ids: list[str]) -> None:
        self._store.delete(ids)


class _Filtered(VectorStoreRetriever):
    store: Store
    release: Release

    def _get_relevant_documents(
        self, query: str, *, run_manager: Any, **kwargs: Any
    ) -> list[Document]:
        kwargs["filter"] = self._filter(kwargs)
        return super()._get_relevant_documents(query, run_manager=run_manager, **kwargs)

    async def _aget_relevant_documents(
        self, query: str, *, run_manager: Any, **kwargs: Any
    ) -> list[Document]:
        kwargs["filter"] = await threaded(self._filter)(kwargs)
        return await super()._aget_relevant_documents(query, run_manager=run_manager, **kwargs)

    def _filter(self, kwargs: dict[str, Any]) -> Any:
        """The release's filter and the user's own, in the store's dialect."""
        own = {**self.search_kwargs, **kwargs}.get("filter")
        if isinstance(self.store, Chroma):
            where = self.store.filter(self.release)
            return {"$and": [where, own]} if own else where
        if isinstance(self.store, Qdrant):
            condition = self.store.filter(self.release)
            return type(condition)(must=[condition, own]) if own else condition
        release_id, expired = self.release.condition()
        hidden = set(expired)
        return lambda document: (
            document.metadata.get(CONTEXT_RELEASE_ID) == release_id
            and document.metadata.get(SOURCE_ID) not in hidden
            and (own is None or own(document))
        )


def _store_of(store: Any) -> Store:
    # By name, since the packages of the other stores need not be installed.
    classes = {kind.__name__ for kind in type(store).__mro__}
    if isinstance(store, InMemoryVectorStore):
        return _InMemory(store)
    if "Chroma" in classes:
        return Chroma(store._collection)
    if "QdrantVectorStore" in classes:
        return Qdrant(store.client, store.collection_name, metadata_key=store.metadata_payload_key)
    raise TypeError(f"cannot filter or sync a {type(store).__name__}; see `ambitgate.index`")
