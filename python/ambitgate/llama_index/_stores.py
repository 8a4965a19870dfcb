"""Filtering and syncing the store behind an index."""

from collections.abc import Iterator
from typing import Any

from llama_index.core import VectorStoreIndex
from llama_index.core.retrievers import BaseRetriever
from llama_index.core.schema import NodeWithScore, QueryBundle
from llama_index.core.vector_stores import (
    FilterOperator,
    MetadataFilter,
    MetadataFilters,
    SimpleVectorStore,
)

from .._calls import threaded
from .._native import CONTEXT_RELEASE_ID, SOURCE_ID
from .._release import Release
from ..index import Chroma, Page, Qdrant, Report, Store


def filtered(index: VectorStoreIndex, release: Release, **kwargs: Any) -> BaseRetriever:
    """As `index.as_retriever(**kwargs)`, but each query leaves out what the gate would deny."""
    return _Filtered(index, release, kwargs)


def sync(index: VectorStoreIndex, release: Release, *, confirm_delete: int = 0) -> Report:
    """`Store.sync` for an index in memory, in Chroma or in Qdrant."""
    return _store_of(index).sync(release, confirm_delete=confirm_delete)


class _Filtered(BaseRetriever):
    def __init__(self, index: VectorStoreIndex, release: Release, options: dict[str, Any]) -> None:
        # Kept here, where `guard` can find the engines that are in it.
        super().__init__(object_map=index._object_map)
        self._index = index
        self._release = release
        self._options = options

    def _retrieve(self, query_bundle: QueryBundle) -> list[NodeWithScore]:
        return self._retriever().retrieve(query_bundle)

    async def _aretrieve(self, query_bundle: QueryBundle) -> list[NodeWithScore]:
        retriever = await threaded(self._retriever)()
        return await retriever.aretrieve(query_bundle)

    def _retriever(self) -> BaseRetriever:
        release_id, expired = self._release.condition()
        filters: list[MetadataFilter | MetadataFilters] = [
            MetadataFilter(key=CONTEXT_RELEASE_ID, value=release_id)
        ]
        if expired:
            filters += [MetadataFilter(key=SOURCE_ID, value=expired, operator=FilterOperator.NIN)]
        if own := self._options.get("filters"):
            # Not every store takes nested filters, so they are nested only where they must be.
            filters += own.filters if own.condition == "and" else [own]
        options = {**self._options, "filters": MetadataFilters(filters=filters)}
        retriever = self._index.as_retriever(**options)
        retriever.object_map = self.object_map
        return retriever


def _store_of(index: VectorStoreIndex) -> Store:
    store: Any = index.vector_store
    if isinstance(store, SimpleVectorStore):
        return _InMemory(index, store)
    match store.class_name():
        case "ChromaVectorStore":
            return Chroma(store.client)
        case "QdrantVectorStore" if store.client is not None:
            return Qdrant(store.client, store.collection_name)
        case other:
            raise TypeError(f"cannot sync this {other}; see `ambitgate.index`")


class _InMemory(Store):
    """The default store, which filters on its own metadata and returns the docstore's."""

    def __init__(self, index: VectorStoreIndex, store: SimpleVectorStore) -> None:
        self._index = index
        self._metadata = store.data.metadata_dict

    def pages(self) -> Iterator[Page]:
        yield self._metadata

    def get(self, ids: list[str]) -> Page:
        return {it: self._metadata[it] for it in ids if it in self._metadata}

    def update(self, changes: dict[str, dict[str, Any]]) -> None:
        nodes = self._index.docstore.get_nodes(list(changes))
        for node in nodes:
            node.metadata.update(changes[node.node_id])
        self._index.docstore.add_documents(nodes, allow_update=True)
        for chunk_id, change in changes.items():
            self._metadata[chunk_id].update(change)

    def delete(self, ids: list[str]) -> None:
        self._index.delete_nodes(ids, delete_from_docstore=True)
