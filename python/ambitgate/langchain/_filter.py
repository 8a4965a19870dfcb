"""Retrieval that leaves out what the gate would deny."""

from collections.abc import Iterable
from typing import Any, cast

from langchain_core.documents import Document
from langchain_core.retrievers import BaseRetriever
from langchain_core.runnables import RunnableBinding
from langchain_core.vectorstores import VectorStore, VectorStoreRetriever

from .._calls import threaded
from .._release import Releases, listed
from .._request import Chunk
from .._screen import Screening, ascreen, screen
from ._classes import is_a
from ._ingest import chunk
from ._sources import GuardedRetriever, GuardedStore
from ._stores import inner_retrievers, store_filter
from ._watcher import UNGATED_SOURCE, watchers

# LangChain's defaults.
_K = 4
_FETCH_K = 20


def filtered(store: VectorStore | BaseRetriever, release: Releases, **kwargs: Any) -> BaseRetriever:
    """A retriever that leaves out stale chunks, and fetches more in their place where it can.

    For a store, the keywords are those of `as_retriever` or of the search, such as `k`. Inside a
    guard, what was left out goes into the decision's record.
    """
    listed(release)  # A mistake shows here, and not at the first search.
    if isinstance(store, GuardedStore):
        inner = filtered(store.unguarded, release, **kwargs)
        return GuardedRetriever(retriever=inner, runner=store.runner)
    if isinstance(store, VectorStore):
        search = {it: kwargs.pop(it) for it in kwargs.keys() - _FilteredStore.model_fields.keys()}
        kwargs["search_kwargs"] = {**kwargs.get("search_kwargs", {}), **search}
        return _FilteredStore(vectorstore=store, release=release, **kwargs)
    if isinstance(store, RunnableBinding):
        inner = filtered(cast(BaseRetriever, store.bound), release, **kwargs)
        return cast(BaseRetriever, store.model_copy(update={"bound": inner}))
    if not isinstance(store, BaseRetriever):
        raise TypeError(f"cannot filter a {type(store).__name__}; give a store or a retriever")
    if kwargs:
        raise TypeError(f"set {', '.join(kwargs)} on the retriever itself")
    if isinstance(store, _FilteredStore | _FilteredRetriever) or _is_ungated(store):
        return store
    if type(store) is VectorStoreRetriever:
        fields = dict(store)
        return filtered(fields.pop("vectorstore"), release, **fields)
    # What is stale must go before a reranker is sent it, or an ensemble ranks it.
    parts: dict[str, object] = {}
    for name, retrievers in inner_retrievers(store).items():
        inside = [filtered(it, release) for it in retrievers]
        parts[name] = inside[0] if isinstance(getattr(store, name), BaseRetriever) else inside
    store = store.model_copy(update=parts) if parts else store
    if isinstance(store, GuardedRetriever) or _has_ungated_part(store):
        return store
    return _FilteredRetriever(retriever=store, release=release)


class _FilteredStore(VectorStoreRetriever):
    release: Any

    def _get_relevant_documents(
        self, query: str, *, run_manager: Any, **kwargs: Any
    ) -> list[Document]:
        options, search = self.search_kwargs | kwargs, super()._get_relevant_documents

        def fetch(count: int) -> list[Chunk]:
            return _chunks(search(query, run_manager=run_manager, **self._options(options, count)))

        screening = screen(self.release, fetch, options.get("k") or self._k)
        if not screening.releases:
            # The store's filter may have hidden everything, and the refusal should say why.
            plain = _chunks(search(query, run_manager=run_manager, **options))
            screening = screen(self.release, lambda _: plain, None)
        return _noted(screening, run_manager)

    async def _aget_relevant_documents(
        self, query: str, *, run_manager: Any, **kwargs: Any
    ) -> list[Document]:
        options, search = self.search_kwargs | kwargs, super()._aget_relevant_documents

        async def fetch(count: int) -> list[Chunk]:
            wider = await threaded(self._options)(options, count)
            return _chunks(await search(query, run_manager=run_manager, **wider))

        screening = await ascreen(self.release, fetch, options.get("k") or self._k)
        if not screening.releases:
            plain = _chunks(await search(query, run_manager=run_manager, **options))
            screening = await threaded(screen)(self.release, lambda _: plain, None)
        return _noted(screening, run_manager)

    @property
    def _k(self) -> int:
        """`PGVectorStore` has a default of its own."""
        return getattr(getattr(self.vectorstore, "_PGVectorStore__vs", self.vectorstore), "k", _K)

    def _options(self, options: dict[str, Any], count: int) -> dict[str, Any]:
        wider = _widened(self.vectorstore, self.search_type, options, count)
        if condition := store_filter(self.vectorstore, self.release, options.get("filter")):
            wider["filter"] = condition
        return wider


class _FilteredRetriever(BaseRetriever):
    retriever: BaseRetriever
    release: Any

    def _get_relevant_documents(
        self, query: str, *, run_manager: Any, **kwargs: Any
    ) -> list[Document]:
        config = self._start(run_manager)

        def fetch(count: int) -> list[Chunk]:
            return _chunks(self._sized(count).invoke(query, config, **kwargs))

        return self._finish(screen(self.release, fetch, self._k), run_manager)

    async def _aget_relevant_documents(
        self, query: str, *, run_manager: Any, **kwargs: Any
    ) -> list[Document]:
        config = self._start(run_manager)

        async def fetch(count: int) -> list[Chunk]:
            return _chunks(await self._sized(count).ainvoke(query, config, **kwargs))

        return self._finish(await ascreen(self.release, fetch, self._k), run_manager)

    def _start(self, run_manager: Any) -> Any:
        for watcher in watchers(run_manager.handlers):
            watcher.scope(run_manager.run_id).screens = True
        return {"callbacks": run_manager.get_child()}

    def _finish(self, screening: Screening, run_manager: Any) -> list[Document]:
        if is_a(self.retriever, "MultiVectorRetriever"):
            screening.kept[:] = {(it.key, it.text): it for it in screening.kept}.values()
        return _noted(screening, run_manager)

    @property
    def _k(self) -> int | None:
        """How many it returns, if it can be asked for more."""
        fields = vars(self.retriever)
        if inner_retrievers(self.retriever):
            return None
        if "search_kwargs" in fields and "vectorstore" in fields:
            return int(fields["search_kwargs"].get("k") or _K)
        return next((fields[it] for it in ("k", "top_k") if isinstance(fields.get(it), int)), None)

    def _sized(self, count: int) -> BaseRetriever:
        fields = vars(self.retriever)
        if not self._k:
            return self.retriever
        if not ("search_kwargs" in fields and "vectorstore" in fields):
            size = "k" if isinstance(fields.get("k"), int) else "top_k"
            return self.retriever.model_copy(update={size: count})
        store, kind = fields["vectorstore"], fields.get("search_type")
        store = store.unguarded if isinstance(store, GuardedStore) else store
        wider = _widened(store, kind, fields["search_kwargs"], count)
        sized = self.retriever.model_copy(update={"vectorstore": store, "search_kwargs": wider})
        search = type(sized)._get_relevant_documents.__qualname__
        return _Parents(retriever=sized) if search.startswith("MultiVectorRetriever.") else sized


class _Parents(BaseRetriever):
    """The parent of each child that is found, repeats included, since `k` counts children.

    The children are not filtered: they need have no stamp.
    """

    retriever: Any

    def _get_relevant_documents(self, query: str, *, run_manager: Any) -> list[Document]:
        ids = self._ids(self._children._get_relevant_documents(query, run_manager=run_manager))
        return [it for it in self.retriever.docstore.mget(ids) if it is not None]

    async def _aget_relevant_documents(self, query: str, *, run_manager: Any) -> list[Document]:
        children = await self._children._aget_relevant_documents(query, run_manager=run_manager)
        parents = await self.retriever.docstore.amget(self._ids(children))
        return [it for it in parents if it is not None]

    @property
    def _children(self) -> VectorStoreRetriever:
        return VectorStoreRetriever.model_construct(
            vectorstore=self.retriever.vectorstore,
            search_type=self.retriever.search_type,
            search_kwargs=self.retriever.search_kwargs,
        )

    def _ids(self, children: list[Document]) -> list[str]:
        key = self.retriever.id_key
        return [it.metadata[key] for it in children if key in it.metadata]


def _is_ungated(retriever: BaseRetriever) -> bool:
    return UNGATED_SOURCE in (retriever.tags or ())


def _has_ungated_part(retriever: BaseRetriever) -> bool:
    """Its documents have no stamp, and screening the whole would lose them."""
    parts = [it for each in inner_retrievers(retriever).values() for it in each]
    return any(_is_ungated(it) or _has_ungated_part(it) for it in parts)


def _widened(store: object, kind: object, options: dict[str, Any], count: int) -> dict[str, Any]:
    wider = {**options, "k": count}
    # MMR chooses among `fetch_k` hits, and FAISS applies a filter to that many.
    if kind == "mmr" or is_a(store, "FAISS"):
        wider["fetch_k"] = options.get("fetch_k", _FETCH_K) * max(
            count // (options.get("k") or _K), 1
        )
    return wider


def _chunks(documents: Iterable[Document]) -> list[Chunk]:
    return [chunk(it) for it in documents]


def _noted(screening: Screening, run_manager: Any) -> list[Document]:
    for watcher in watchers(run_manager.handlers):
        watcher.screened(run_manager.run_id, screening)
    return list(screening.items)
