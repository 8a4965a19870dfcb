"""`guard`: finds each part of an engine, an agent or a source, and gives it its gate."""

import copy
from collections.abc import Callable, Iterable, Sequence
from typing import Any, TypeVar

from llama_index.core.agent.workflow import AgentWorkflow, BaseWorkflowAgent
from llama_index.core.agent.workflow.multi_agent_workflow import handoff
from llama_index.core.base.base_query_engine import BaseQueryEngine
from llama_index.core.chat_engine import CondenseQuestionChatEngine
from llama_index.core.chat_engine.types import BaseChatEngine
from llama_index.core.indices.base import BaseIndex
from llama_index.core.llms import LLM
from llama_index.core.postprocessor.types import BaseNodePostprocessor
from llama_index.core.response_synthesizers import BaseSynthesizer
from llama_index.core.retrievers import BaseRetriever
from llama_index.core.schema import NodeWithScore
from llama_index.core.tools import BaseTool, adapt_to_async_tool
from llama_index.core.types import BasePydanticProgram
from llama_index.core.vector_stores.types import BasePydanticVectorStore

from .._gate import Admitted
from .._lease import Lease
from .._request import Gates, Guard, OnAssembly
from ._agents import guard_agent, guard_workflow
from ._chat import guard_chat
from ._engines import gated_postprocessor, gated_synthesizer, guard_queries, guard_source, refuse
from ._graph import Rewriter
from ._marks import Ungated, is_guarded, set_guarded
from ._model import watched
from ._tools import guard_tool
from ._turn import within

_ENGINES = (BaseQueryEngine, BaseChatEngine, BaseWorkflowAgent, AgentWorkflow)
_SYNTHESIZING = (BaseQueryEngine, CondenseQuestionChatEngine)

Guardable = TypeVar(
    "Guardable",
    bound=BaseQueryEngine
    | BaseChatEngine
    | BaseWorkflowAgent
    | AgentWorkflow
    | BaseTool
    | BaseRetriever
    | BaseIndex[Any]
    | BasePydanticVectorStore,
)


def guard(
    engine: Guardable,
    gate: Gates,
    *,
    check: Callable[[Sequence[NodeWithScore], Admitted], None] | None = None,
    ungated: Iterable[object] = (),
    lease: Lease | None = None,
    on_assembly: OnAssembly | None = None,
) -> Guardable:
    """A copy of an engine, an agent or a source that raises `Denied` unless its nodes pass.

    Each model call is recorded before it is made, and history that has gone stale is withheld.
    A source is a tool, a retriever, an index or a vector store.

    Args:
        gate: One gate, or one for each corpus.
        check: Your own checks, between a PASS and the first model call. Raise to stop.
        ungated: Parts to treat as if they were marked with `ungated`.
        lease: The lease whose timeline the decisions join.
        on_assembly: Is given each assembly record, and the text that it has the digest of.
    """
    shared = Guard(gate, check, lease, on_assembly)
    guarded: Guardable = _Guarding(shared, Ungated([*ungated, handoff])).whole(engine)
    return guarded


class _Guarding:
    def __init__(self, guard: Guard, ungated: Ungated) -> None:
        self._guard, self._ungated = guard, ungated
        self._rewrite = Rewriter(self._replace)
        self._has_synthesizer = False

    def whole(self, part: Any) -> Any:
        kind = type(part).__name__
        twin: Any
        if is_guarded(part):
            raise TypeError(f"this {kind} is guarded already")
        if isinstance(part, BaseIndex):
            twin = copy.copy(part)
            for name in ("as_retriever", "as_query_engine", "as_chat_engine"):
                vars(twin)[name] = self._guarding_results(getattr(part, name))
        elif isinstance(part, BasePydanticVectorStore):
            if not part.stores_text:
                raise TypeError(f"a {kind} holds no text to gate; guard its index")
            twin = copy.copy(part)
            guard_source(twin, "query", self._guard)
            guard_source(twin, "get_nodes", self._guard)
        elif isinstance(part, BaseRetriever):
            twin = self._rewrite(part)
            guard_source(twin, "retrieve", self._guard)
        elif not is_guarded(twin := self._rewrite(part)) or isinstance(part, BaseNodePostprocessor):
            raise TypeError(f"cannot guard a {kind}; guard the engines, agents or tools in it")
        elif isinstance(part, _SYNTHESIZING) and not self._has_synthesizer:
            raise TypeError(f"{kind} has no response synthesizer to put the gate in")
        return set_guarded(twin)

    def _anew(self, part: Any) -> Any:
        return _Guarding(self._guard, self._ungated).whole(part)

    def _guarding_results(self, make: Callable[..., Any]) -> Callable[..., Any]:
        return lambda *args, **kwargs: self._anew(make(*args, **kwargs))

    def _replace(self, value: Any, owner: Any) -> Any:
        guard, ungated = self._guard, self._ungated
        if isinstance(value, LLM):
            return watched(value, self._record_ungated if owner in ungated else refuse)
        if is_guarded(value):
            self._has_synthesizer |= isinstance(value, BaseQueryEngine | BaseSynthesizer)
            return value
        if isinstance(value, BasePydanticProgram) and owner in ungated:
            ungated.add(value)
        if isinstance(value, BaseSynthesizer):
            self._has_synthesizer = True
            return set_guarded(gated_synthesizer(value, guard))
        if isinstance(value, BaseNodePostprocessor):
            return set_guarded(gated_postprocessor(value, guard, is_ungated=value in ungated))
        if isinstance(value, BaseTool):
            return self._tool(value)
        if not isinstance(value, _ENGINES) or is_guarded(twin := self._rewrite.inside(value)):
            return None
        if isinstance(twin, BaseQueryEngine):
            guard_queries(twin, guard)
        if isinstance(twin, BaseChatEngine):
            guard_chat(twin, guard, ungated)
        if isinstance(twin, BaseWorkflowAgent):
            guard_agent(twin, guard)
        if isinstance(twin, BaseWorkflowAgent | AgentWorkflow):
            guard_workflow(
                twin, guard, ungated, lambda it: it if is_guarded(it) else self._anew(it)
            )
        return set_guarded(twin)

    def _tool(self, tool: BaseTool) -> Any:
        if is_ungated := tool in self._ungated:
            # Nothing in it is gated, but its models' calls are recorded.
            rewrite = Rewriter(self._inside_ungated)
        else:
            rewrite = self._rewrite
        twin = adapt_to_async_tool(rewrite.inside(tool))
        guard_tool(twin, self._guard, is_ungated=is_ungated)
        return set_guarded(twin)

    def _inside_ungated(self, value: Any, owner: Any) -> Any:
        if isinstance(value, LLM):
            return watched(value, self._record_ungated)
        return value if is_guarded(value) else None

    def _record_ungated(self, context: str, plain: str | None) -> None:
        within(self._guard, lambda turn: turn.record(context, plain, ungated=True))
