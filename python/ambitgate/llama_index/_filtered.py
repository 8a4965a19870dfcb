"""Retrieval that leaves out what the gate would deny."""

import copy
from collections.abc import Sequence
from typing import Any

from llama_index.core import VectorStoreIndex
from llama_index.core.indices.base import BaseIndex
from llama_index.core.retrievers import BaseRetriever, VectorIndexRetriever
from llama_index.core.schema import IndexNode, NodeWithScore, QueryBundle
from llama_index.core.vector_stores import FilterOperator, MetadataFilter, MetadataFilters
from llama_index.core.vector_stores.types import BasePydanticVectorStore

from .._calls import threaded
from .._native import CONTEXT_RELEASE_ID, SOURCE_CONTENT_SHA256, SOURCE_ID
from .._release import Release, Releases, listed
from .._request import Chunk
from .._screen import Screening, ascreen, screen
from ..index import Qdrant, condition
from ._graph import Rewriter, kinds_of
from ._marks import is_guarded
from ._nodes import chunks_of
from ._turn import current


def filtered(
    index: BaseIndex[Any] | BasePydanticVectorStore | BaseRetriever,
    release: Releases,
    **kwargs: Any,
) -> BaseRetriever:
    """A retriever that leaves out what is stale or expired. A guard records what it left out.

    For an index or a store, `kwargs` are those of `as_retriever`. For one that holds several
    corpora, give the release of each.
    """
    listed(release)  # A mistake shows here, and not at the first search.
    if "k" in kwargs:
        raise TypeError("LlamaIndex would ignore `k`; give `similarity_top_k`")
    if is_guarded(index) or is_guarded(getattr(index, "vector_store", None)):
        raise TypeError("filter first and guard afterwards: `guard(filtered(...), gate)`")
    if isinstance(index, BasePydanticVectorStore):
        index = VectorStoreIndex.from_vector_store(index, kwargs.get("embed_model"))
    if isinstance(index, BaseIndex):
        return _screened(index.as_retriever(**kwargs), release, follows_index=True)
    if not isinstance(index, BaseRetriever):
        raise TypeError(f"cannot filter a {type(index).__name__}")
    if kwargs:
        raise TypeError(f"give {', '.join(kwargs)} to the retriever itself")
    return _screened(index, release, follows_index=False)


def _screened(retriever: BaseRetriever, release: Releases, follows_index: bool) -> BaseRetriever:
    """Each retriever in it is screened, so that no stale chunk is merged or takes up a place."""
    parts: list[BaseRetriever] = []

    def replace(value: Any, owner: Any) -> Any:
        if is_guarded(value) or isinstance(value, Filtered):
            return value
        if not isinstance(value, BaseRetriever) or value is retriever:
            return None
        parts.append(value)
        return _screened(value, release, follows_index=False)

    twin = Rewriter(replace).inside(retriever)
    return Filtered(twin, release, is_leaf=not parts, follows_index=follows_index)


class Filtered(BaseRetriever):
    """Asks plainly first, so that a stale index shows in the record and a fresh one costs nothing.

    If anything is left out it asks again, with the store's own filter and for more as needed.
    """

    def __init__(
        self, retriever: BaseRetriever, release: Releases, *, is_leaf: bool, follows_index: bool
    ) -> None:
        super().__init__(retriever.callback_manager)
        self.retriever = retriever
        self._release = release
        self._is_leaf = is_leaf
        self._follows_index = follows_index
        self._qdrant: Qdrant | None = None

    def _retrieve(self, query_bundle: QueryBundle) -> list[NodeWithScore]:
        nodes = self._copy().retrieve(query_bundle)
        first = _noted(screen(self._release, lambda _: _chunks(nodes), None))
        if not first.left_out or not self._is_leaf:
            return _kept(nodes, first)
        narrowed = self._narrowed()

        def fetch(count: int) -> list[Chunk]:
            nodes[:] = _asking_for(narrowed, count).retrieve(query_bundle)
            return _chunks(nodes)

        return _kept(nodes, _noted(screen(self._release, fetch, _top_k(narrowed))))

    async def _aretrieve(self, query_bundle: QueryBundle) -> list[NodeWithScore]:
        nodes = await self._copy().aretrieve(query_bundle)
        first = _noted(await threaded(screen)(self._release, lambda _: _chunks(nodes), None))
        if not first.left_out or not self._is_leaf:
            return _kept(nodes, first)
        narrowed = await threaded(self._narrowed)()

        async def fetch(count: int) -> list[Chunk]:
            nodes[:] = await _asking_for(narrowed, count).aretrieve(query_bundle)
            return _chunks(nodes)

        return _kept(nodes, _noted(await ascreen(self._release, fetch, _top_k(narrowed))))

    def _copy(self) -> BaseRetriever:
        if not (self._follows_index and isinstance(self.retriever, VectorIndexRetriever)):
            return self.retriever
        # `as_retriever` fixes the list of nodes, and would miss those that a release adds.
        twin = copy.copy(self.retriever)
        twin._node_ids = list(twin._index.index_struct.nodes_dict.values())
        return twin

    def _narrowed(self) -> BaseRetriever:
        """A copy that has the store's own filter too, if it has one."""
        twin = copy.copy(self._copy())
        if not (isinstance(twin, VectorIndexRetriever) and isinstance(self._release, Release)):
            return twin
        store: Any = twin._vector_store
        kinds, own = kinds_of(store), twin._filters
        if "QdrantVectorStore" in kinds and store.client is not None:
            self._qdrant = self._qdrant or Qdrant(store.client, store.collection_name)
            ours = self._qdrant.filter(self._release)
            theirs = twin._kwargs.get("qdrant_filters") or store._build_query_filter(
                twin._build_vector_store_query(QueryBundle(""))
            )
            both = type(ours)(must=[ours, theirs]) if theirs else ours
            twin._kwargs = {**twin._kwargs, "qdrant_filters": both}
        elif "where" not in twin._kwargs and (filters := _filters(kinds, self._release)):
            if not own or own.condition == "and":
                twin._filters = MetadataFilters(filters=[*filters, *(own.filters if own else ())])
            elif "SimpleVectorStore" not in kinds:  # It takes no nested filters.
                twin._filters = MetadataFilters(filters=[*filters, own])
        return twin


def _filters(kinds: set[str], release: Release) -> list[MetadataFilter | MetadataFilters]:
    if kinds.isdisjoint({"ChromaVectorStore", "PGVectorStore", "SimpleVectorStore"}):
        return []
    facts = condition(release)
    values = {(SOURCE_CONTENT_SHA256, FilterOperator.IN): facts["digests"]}
    # This one pastes values into its SQL, so it is given nothing but digests.
    if "PGVectorStore" not in kinds:
        values[CONTEXT_RELEASE_ID, FilterOperator.IN] = [facts["release_id"]]
        values[SOURCE_ID, FilterOperator.NIN] = facts["expired"]
    return [
        MetadataFilter(key=key, operator=operator, value=value)
        for (key, operator), value in values.items()
        if value
    ]


def _top_k(retriever: BaseRetriever) -> int | None:
    """How many nodes it returns, if it can be asked for more."""
    mode = getattr(retriever, "_vector_store_query_mode", "default")
    if retriever.object_map or mode not in ("default", "mmr"):
        return None
    count = getattr(retriever, "similarity_top_k", None)
    return count if isinstance(count, int) else None


def _asking_for(retriever: Any, count: int) -> Any:
    if count:
        # BM25 refuses to be asked for more than it has.
        is_bm25 = "BM25Retriever" in kinds_of(retriever)
        retriever.similarity_top_k = min(count, len(retriever.corpus)) if is_bm25 else count
    return retriever


def _noted(screening: Screening) -> Screening:
    if turn := current.get():
        turn.request.note(screening)
    return screening


def _chunks(nodes: Sequence[NodeWithScore]) -> list[Chunk]:
    return chunks_of(it for it in nodes if not _is_link(it))


def _kept(nodes: Sequence[NodeWithScore], screening: Screening) -> list[NodeWithScore]:
    kept = set(map(id, screening.items))
    return [it for it in nodes if id(it) in kept or _is_link(it)]


def _is_link(it: NodeWithScore) -> bool:
    """A recursive retriever follows such a node, and does not return it."""
    return isinstance(it.node, IndexNode) and SOURCE_ID not in it.metadata
