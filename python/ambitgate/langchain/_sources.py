"""A vector store, a retriever and a tool that gate what they return."""

import functools
import inspect
from collections.abc import Callable
from typing import Any

from langchain_core.documents import Document
from langchain_core.retrievers import BaseRetriever
from langchain_core.runnables import RunnableConfig
from langchain_core.tools import BaseTool
from langchain_core.vectorstores import VectorStore

from .._calls import threaded
from ._classes import overriding
from ._contents import Contents
from ._ingest import chunk
from ._runner import Runner, callbacks_of
from ._watcher import watchers

_WRITES = ("add_", "delete", "update_", "upsert", "merge_", "save_", "dump")


class GuardedRetriever(BaseRetriever):
    retriever: BaseRetriever
    runner: Runner

    def invoke(
        self, input: str, config: RunnableConfig | None = None, **kwargs: Any
    ) -> list[Document]:
        return self.runner.call(config, lambda it, *_: self.retriever.invoke(input, it, **kwargs))

    async def ainvoke(
        self, input: str, config: RunnableConfig | None = None, **kwargs: Any
    ) -> list[Document]:
        return await self.runner.acall(
            config, lambda it, *_: self.retriever.ainvoke(input, it, **kwargs)
        )

    def _get_relevant_documents(self, query: str, *, run_manager: Any) -> list[Document]:
        return self.invoke(query, {"callbacks": run_manager.get_child()})


def guard_tool(tool: BaseTool, runner: Runner) -> BaseTool:
    kind = type(tool)

    def run(self: BaseTool, *args: Any, **kwargs: Any) -> Any:
        return runner.call(_config(kwargs), lambda it, *_: kind.run(self, *args, **kwargs | it))

    async def arun(self: BaseTool, *args: Any, **kwargs: Any) -> Any:
        return await runner.acall(
            _config(kwargs), lambda it, *_: kind.arun(self, *args, **kwargs | it)
        )

    return overriding(tool, {"run": run, "arun": arun})


def _config(kwargs: Any) -> Any:
    return {key: kwargs[key] for key in ("callbacks", "metadata", "run_id") if key in kwargs}


class GuardedStore(VectorStore):
    """Each search is gated. A method that could return text in another form is not offered."""

    def __init__(self, store: VectorStore, runner: Runner) -> None:
        self.unguarded = store
        self.runner = runner

    def __getattribute__(self, name: str) -> Any:
        if name.startswith("__") or name in _OWN:
            return super().__getattribute__(name)
        found = getattr(self.unguarded, name)
        if name.startswith("_") or not inspect.ismethod(found):
            return found
        if name.startswith(_WRITES) or name.removeprefix("a").startswith(_WRITES):
            return found
        if "search" in name or name.endswith("get_by_ids"):
            return self._gated(found)
        raise AttributeError(f"a guard cannot gate `{name}`; search the store instead")

    def as_retriever(self, **kwargs: Any) -> Any:
        return GuardedRetriever(retriever=self.unguarded.as_retriever(**kwargs), runner=self.runner)

    def _gated(self, search: Callable[..., Any]) -> Callable[..., Any]:
        @functools.wraps(search)
        def gated(*args: Any, **kwargs: Any) -> Any:
            return self._gate(search(*args, **kwargs))

        @functools.wraps(search)
        async def agated(*args: Any, **kwargs: Any) -> Any:
            return await threaded(self._gate)(await search(*args, **kwargs))

        return agated if inspect.iscoroutinefunction(search) else gated

    def _gate(self, found: object) -> object:
        chunks = [chunk(it) for it in Contents(found).documents]
        run_id = getattr(callbacks_of(), "parent_run_id", None)

        def gate(config: RunnableConfig, *_: object) -> None:
            for watcher in watchers(callbacks_of(config)):
                watcher.searched(chunks, run_id)

        self.runner.call(None, gate)
        return found

    # `VectorStore` and `index()` look for these three on the class.

    def similarity_search(self, *args: Any, **kwargs: Any) -> Any:
        return self._gate(self.unguarded.similarity_search(*args, **kwargs))

    def delete(self, *args: Any, **kwargs: Any) -> bool | None:
        return self.unguarded.delete(*args, **kwargs)

    @classmethod
    def from_texts(cls, *args: Any, **kwargs: Any) -> "GuardedStore":
        raise TypeError("make the store, then guard it")


_OWN = {"unguarded", "runner", "as_retriever", "similarity_search", "delete", "_gated", "_gate"}
