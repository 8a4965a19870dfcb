"""`guard`, which wraps each kind of thing as another of its kind."""

from collections.abc import Callable, Sequence
from typing import Any, TypeVar

from langchain_core.documents import Document
from langchain_core.retrievers import BaseRetriever
from langchain_core.runnables import Runnable
from langchain_core.tools import BaseTool
from langchain_core.vectorstores import VectorStore

from .._gate import Admitted
from .._lease import Lease
from .._request import Gates, Guard, OnAssembly
from ._chain import GuardedChain
from ._classes import is_a
from ._runner import Runner
from ._sources import GuardedRetriever, GuardedStore, guard_tool

Target = TypeVar("Target", bound=Runnable[Any, Any] | VectorStore)


def guard(
    chain: Target,
    gate: Gates,
    *,
    check: Callable[[Sequence[Document], Admitted], None] | None = None,
    lease: Lease | None = None,
    on_assembly: OnAssembly | None = None,
) -> Target:
    """An agent, a graph or a chain in which no model is sent text that has not passed the gate.

    Each model call is recorded before it is made, and stale history is withheld from it. The
    request's id is `metadata["request_id"]` in the run's config, or else its `run_id`.

    A vector store, a retriever or a tool is gated at the source. Guard what calls it too: only
    that guard sees the model and the history.

    Args:
        gate: One gate, or one for each corpus.
        check: Your own checks, between each PASS and the next step. Raise to stop.
        lease: The lease whose timeline the decisions join.
        on_assembly: Is given each model call's record, and the text that it has the digest of.
    """
    guarded: Target = _wrap(chain, Runner(Guard(gate, check, lease, on_assembly)))
    return guarded


def _wrap(target: Any, runner: Runner) -> Any:
    if isinstance(target, VectorStore):
        return GuardedStore(target, runner)
    if isinstance(target, BaseRetriever):
        return GuardedRetriever(retriever=target, runner=runner)
    if isinstance(target, BaseTool):
        return guard_tool(target, runner)
    if is_a(target, "PregelProtocol"):
        # LangGraph need not be installed.
        from ._graph import guard_graph

        return guard_graph(target, runner)
    if isinstance(target, Runnable):
        return GuardedChain(target, runner)
    advice = "compile it first" if is_a(target, "StateGraph") else "give a runnable or a store"
    raise TypeError(f"cannot guard a {type(target).__name__}; {advice}")
