"""A guarded LangGraph graph, and the provenance that its checkpoints keep."""

import copy
import inspect
import sys
from collections.abc import AsyncIterator, Iterator, Sequence
from typing import Any

from langchain_core.messages import BaseMessage
from langchain_core.runnables import RunnableConfig
from langgraph.checkpoint.base import WRITES_IDX_MAP, BaseCheckpointSaver, CheckpointTuple
from langgraph.pregel import Pregel
from langgraph.types import Command, RetryPolicy

from .._calls import threaded
from .._request import PROVENANCE, Provenance
from ._classes import overriding
from ._contents import Contents, text_parts
from ._history import History, carried_over
from ._runner import Runner
from ._watcher import Watcher

Graph = Pregel[Any, Any, Any, Any]

# A subgraph is handed its parent's checkpointer under this key.
_CHECKPOINTER = "__pregel_checkpointer"
# LangGraph saves what a task writes to this channel, and applies it to no state.
_NO_WRITES = "__no_writes__"
_MAX_ATTEMPTS = 8


def guard_graph(graph: Any, runner: Runner) -> Graph:
    """`invoke`, `batch` and the streams of events all go through `stream` or `astream`."""
    graphs = [graph, *(it for _, it in _subgraphs(graph))]
    if not all(isinstance(it, Pregel) for it in graphs):
        raise TypeError("cannot guard a remote graph; guard it in the process where it runs")
    if any(it.cache is not None for it in graphs):
        raise TypeError("cannot guard a graph with a `cache`, whose text has no provenance")
    prompts = [part for it in graphs for part in _system_prompt(it)]
    kind: type[Graph] = type(graph)

    def prepare(
        self: Graph, input: Any, config: RunnableConfig, watcher: Watcher, whole: bool
    ) -> tuple[Graph, RunnableConfig]:
        watcher.history.given.update(prompts)
        if whole:
            watcher.begin(input, screen=False)
            watcher.resumed = input is None or isinstance(input, Command)
        run, config = _with_ledger(self, config, _Ledger(watcher.history))
        watcher.has_ledger = True
        repeat = RetryPolicy(0, 1, 0, _MAX_ATTEMPTS, jitter=False, retry_on=watcher.may_repeat)
        run.retry_policy = (repeat, *self.retry_policy)
        run.nodes = dict(self.nodes)
        for name, node in self.nodes.items():
            if node.retry_policy:
                run.nodes[name] = copy.copy(node)
                run.nodes[name].retry_policy = (repeat, *node.retry_policy)
        return run, config

    def stream(
        self: Graph, input: Any, config: RunnableConfig | None = None, **kwargs: Any
    ) -> Iterator[Any]:
        def step(*given: Any) -> Iterator[Any]:
            run, config = prepare(self, input, *given)
            return kind.stream(run, input, config, **kwargs)

        return runner.stream(config, step)

    def astream(
        self: Graph, input: Any, config: RunnableConfig | None = None, **kwargs: Any
    ) -> AsyncIterator[Any]:
        if sys.version_info < (3, 11):
            raise TypeError("a guard sees an asynchronous node's calls only from Python 3.11")

        async def step(*given: Any) -> AsyncIterator[Any]:
            run, config = await threaded(prepare)(self, input, *given)
            async for part in kind.astream(run, input, config, **kwargs):
                yield part

        return runner.astream(config, step)

    def bulk_update_state(self: Graph, config: RunnableConfig, *args: Any, **kwargs: Any) -> Any:
        return kind.bulk_update_state(*_with_ledger(self, config, _Ledger(None)), *args, **kwargs)

    async def abulk_update_state(
        self: Graph, config: RunnableConfig, *args: Any, **kwargs: Any
    ) -> Any:
        run, config = _with_ledger(self, config, _Ledger(None))
        return await kind.abulk_update_state(run, config, *args, **kwargs)

    methods = (stream, astream, bulk_update_state, abulk_update_state)
    guarded: Graph = overriding(graph, {it.__name__: it for it in methods})
    return guarded


def _subgraphs(graph: Any) -> Iterator[tuple[str, Any]]:
    return graph.get_subgraphs(recurse=True) if isinstance(graph, Pregel) else iter(())


def _system_prompt(graph: Graph) -> list[str]:
    """That of `create_agent`, which keeps it nowhere but in the closure of its model's node."""
    call = getattr(getattr(graph.nodes.get("model"), "bound", None), "func", None)
    if getattr(call, "__module__", None) != "langchain.agents.factory" or call is None:
        return []
    prompt = inspect.getclosurevars(call).nonlocals.get("system_message")
    return text_parts(prompt) if isinstance(prompt, BaseMessage) else []


def _with_ledger(
    graph: Graph, config: RunnableConfig, ledger: "_Ledger"
) -> tuple[Graph, RunnableConfig]:
    """A copy for one run. Its checkpointer, or its parent's, keeps the ledger."""
    run, configurable = copy.copy(graph), config.get("configurable") or {}
    if isinstance(graph.checkpointer, BaseCheckpointSaver):
        run.checkpointer = _Saver(graph.checkpointer, ledger)
    inherited = configurable.get(_CHECKPOINTER)
    if inherited and not (isinstance(inherited, _Saver) and inherited.ledger.same_as(ledger)):
        saver = _Saver(inherited, ledger)
        config = {**config, "configurable": {**configurable, _CHECKPOINTER: saver}}
    return run, config


class _Ledger:
    """The provenance of a state's strings and documents, which have no place to hold it."""

    def __init__(self, history: History | None) -> None:
        self._history = history
        self._saved: dict[str, Provenance] = {}

    def same_as(self, other: "_Ledger") -> bool:
        return self._history is other._history

    def read(self, saved: CheckpointTuple | None) -> CheckpointTuple | None:
        if saved is None:
            return None
        writes = [it[2] for it in saved.pending_writes or ()]
        holders: list[Any] = [saved.metadata, *writes]
        for holder in holders:
            if isinstance(holder, dict):
                self._saved.update(holder.get(PROVENANCE) or {})
        if self._history:
            contents = Contents([saved.checkpoint["channel_values"], writes])
            self._history.restore(contents, self._saved)
        return saved

    def entries(self, values: object) -> dict[str, Any]:
        entries = carried_over(values, self._saved)
        if self._history:
            entries |= self._history.ledger(values)
        return {PROVENANCE: entries} if entries else {}

    def after(self, writes: Sequence[tuple[str, Any]]) -> Sequence[tuple[str, Any]]:
        """A task's writes outlive a run that stops before its next checkpoint."""
        entries = self.entries([it for channel, it in writes if channel not in WRITES_IDX_MAP])
        return [*writes, (_NO_WRITES, entries)] if entries else writes


class _Saver(BaseCheckpointSaver[Any]):
    def __init__(self, saver: BaseCheckpointSaver[Any], ledger: _Ledger) -> None:
        self.saver = saver
        self.ledger = ledger

    def __getattribute__(self, name: str) -> Any:
        own = name in ("saver", "ledger") or name.startswith("__") or name in vars(_Saver)
        return super().__getattribute__(name) if own else getattr(self.saver, name)

    def with_allowlist(self, extra_allowlist: Any) -> "_Saver":
        return _Saver(self.saver.with_allowlist(extra_allowlist), self.ledger)

    def get_tuple(self, config: RunnableConfig) -> CheckpointTuple | None:
        return self.ledger.read(self.saver.get_tuple(config))

    async def aget_tuple(self, config: RunnableConfig) -> CheckpointTuple | None:
        return self.ledger.read(await self.saver.aget_tuple(config))

    def put(self, config: Any, checkpoint: Any, metadata: Any, new_versions: Any) -> Any:
        metadata = metadata | self.ledger.entries(checkpoint["channel_values"])
        return self.saver.put(config, checkpoint, metadata, new_versions)

    async def aput(self, config: Any, checkpoint: Any, metadata: Any, new_versions: Any) -> Any:
        metadata = metadata | await threaded(self.ledger.entries)(checkpoint["channel_values"])
        return await self.saver.aput(config, checkpoint, metadata, new_versions)

    def put_writes(self, config: Any, writes: Any, task_id: str, task_path: str = "") -> None:
        self.saver.put_writes(config, self.ledger.after(writes), task_id, task_path)

    async def aput_writes(
        self, config: Any, writes: Any, task_id: str, task_path: str = ""
    ) -> None:
        writes = await threaded(self.ledger.after)(writes)
        await self.saver.aput_writes(config, writes, task_id, task_path)
