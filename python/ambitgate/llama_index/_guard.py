"""Guarding an engine: its synthesizers gate what they are given, and its models need a PASS."""

from collections.abc import AsyncGenerator, Callable, Generator, Iterable, Sequence
from types import MethodType
from typing import Any, TypeVar

from llama_index.core.base.base_query_engine import BaseQueryEngine
from llama_index.core.base.response.schema import AsyncStreamingResponse, StreamingResponse
from llama_index.core.chat_engine.types import BaseChatEngine
from llama_index.core.llms import LLM
from llama_index.core.postprocessor.types import BaseNodePostprocessor
from llama_index.core.response_synthesizers import BaseSynthesizer
from llama_index.core.schema import MetadataMode, NodeWithScore

from .._calls import threaded
from .._gate import Admitted, Gate
from .._lease import Lease
from .._release import candidate
from .._request import Chunk, Guard, OnAssembly, Request, no_pass
from ._graph import Rewriter
from ._model import watched

E = TypeVar("E", bound=BaseQueryEngine | BaseChatEngine)
T = TypeVar("T")


def guard(
    engine: E,
    gate: Gate,
    *,
    check: Callable[[Sequence[NodeWithScore], Admitted], None] | None = None,
    ungated: Iterable[object] = (),
    lease: Lease | None = None,
    on_assembly: OnAssembly | None = None,
) -> E:
    """A copy of a query or chat engine that raises `Denied` unless its nodes pass the gate.

    The gate comes last, after every retriever and postprocessor, and each model call is recorded
    before it is made. A response has the decision in `metadata["ambitgate"]`.

    Args:
        check: Your own checks, between a PASS and the first model call. Raise to stop.
        ungated: Parts whose own model is sent only the question, such as a router's selector.
        lease: The lease whose timeline the decisions join.
        on_assembly: Is given each assembly record, and the text that it has the digest of.
    """
    guarding = _Guarding(Guard(gate, check, lease, on_assembly), list(ungated))
    guarded: E = guarding.rewrite(engine)
    if not guarding.has_gate:
        raise TypeError(f"{type(engine).__name__} has no response synthesizer to put the gate in")
    return guarded


class _Guarding:
    def __init__(self, guard: Guard, ungated: list[object]) -> None:
        self._guard = guard
        self._ungated = {id(part) for part in ungated}
        self.rewrite = Rewriter(self._replace)
        self.has_gate = False

    def _replace(self, value: Any, owner: Any) -> Any:
        if isinstance(value, LLM):
            return value if id(owner) in self._ungated else watched(value, _refuse)
        if isinstance(value, BaseSynthesizer) and not isinstance(owner, BaseNodePostprocessor):
            self.has_gate = True
            return _gated_synthesizer(value, self._guard)
        if isinstance(value, BaseNodePostprocessor):
            return _gated_postprocessor(value, self._guard)
        if isinstance(value, BaseChatEngine) and hasattr(value, "_get_response_synthesizer"):
            # It makes a synthesizer for each message.
            self.has_gate = True
            make, engine = value._get_response_synthesizer, self.rewrite.inside(value)
            vars(engine)["_get_response_synthesizer"] = lambda *args, **kwargs: _gated_synthesizer(
                make(*args, **kwargs), self._guard
            )
            return engine
        return None


def _gated_synthesizer(original: BaseSynthesizer, guard: Guard) -> BaseSynthesizer:
    if "synthesize" in vars(original):
        raise TypeError("a part of this engine is guarded already")
    factory = getattr(original, "_program_factory", None)
    if factory is not None and not isinstance(factory, MethodType):
        raise TypeError("a `program_factory` has a model of its own, which cannot be guarded")

    def working_copy(request: Request) -> BaseSynthesizer:
        twin = _with_models(gated, request.before_model_call)
        for name in entrances:
            del vars(twin)[name]
        return twin

    def synthesize(query: Any, nodes: list[NodeWithScore], *args: Any, **kwargs: Any) -> Any:
        request = Request(guard)
        try:
            admitted = request.admit(_chunks(nodes))
            response = working_copy(request).synthesize(query, nodes, *args, **kwargs)
        except BaseException:
            request.close()
            raise
        return _finish(response, request, admitted)

    async def asynthesize(query: Any, nodes: list[NodeWithScore], *args: Any, **kwargs: Any) -> Any:
        request = Request(guard)
        try:
            admitted = await threaded(request.admit)(_chunks(nodes))
            response = await working_copy(request).asynthesize(query, nodes, *args, **kwargs)
        except Exception:
            await threaded(request.close)()
            raise
        return await threaded(_finish)(response, request, admitted)

    # The other ways in take bare text, which cannot be gated.
    entrances: dict[str, object] = {
        name: _refuse for name in dir(original) if "get_response" in name
    }
    entrances.update(synthesize=synthesize, asynthesize=asynthesize)
    gated = Rewriter(lambda *_: None).inside(original)
    vars(gated).update(entrances)
    return gated


def _gated_postprocessor(original: BaseNodePostprocessor, guard: Guard) -> BaseNodePostprocessor:
    """One that shows nodes to a model, as a reranker does, needs a PASS for them first."""

    def working_copy(request: Request, nodes: list[NodeWithScore]) -> BaseNodePostprocessor:
        def before_call(context: str) -> None:
            request.cover(_chunks(nodes))
            request.before_model_call(context)

        return _with_models(original, before_call)

    def postprocess(nodes: list[NodeWithScore], *args: Any, **kwargs: Any) -> Any:
        request = Request(guard)
        try:
            kept = working_copy(request, nodes).postprocess_nodes(nodes, *args, **kwargs)
            request.raise_failure()
            return kept
        finally:
            request.close()

    async def apostprocess(nodes: list[NodeWithScore], *args: Any, **kwargs: Any) -> Any:
        request = Request(guard)
        try:
            kept = await working_copy(request, nodes).apostprocess_nodes(nodes, *args, **kwargs)
            request.raise_failure()
            return kept
        finally:
            await threaded(request.close)()

    if not _has_model(original):
        return original
    gated = _with_models(original, _refuse)
    vars(gated).update(postprocess_nodes=postprocess, apostprocess_nodes=apostprocess)
    return gated


def _with_models(part: T, before_call: Callable[[str], None]) -> T:
    """A copy of `part` whose models ask first."""
    rewrite = Rewriter(lambda it, _: watched(it, before_call) if isinstance(it, LLM) else None)
    return rewrite.inside(part)


def _has_model(part: object) -> bool:
    values: list[object] = []
    Rewriter(lambda value, _: values.append(value)).inside(part)
    return any(isinstance(value, LLM) for value in values)


def _refuse(*args: object, **kwargs: object) -> None:
    raise no_pass()


def _chunks(nodes: Sequence[NodeWithScore]) -> list[Chunk]:
    return [
        Chunk(candidate(it.node_id, it.metadata), it.get_content(MetadataMode.NONE), it)
        for it in nodes
    ]


def _finish(response: Any, request: Request, admitted: Admitted) -> Any:
    """Ends the request now or, since a stream may call the model late, when that ends."""

    def stream(tokens: Generator[str, None, None]) -> Generator[str, None, None]:
        try:
            yield from tokens
            request.raise_failure()
        finally:
            request.close()

    async def astream(tokens: AsyncGenerator[str, None]) -> AsyncGenerator[str, None]:
        try:
            async for token in tokens:
                yield token
            request.raise_failure()
        finally:
            await threaded(request.close)()

    response.metadata = {**(response.metadata or {}), "ambitgate": admitted.decision}
    if isinstance(response, StreamingResponse):
        response.response_gen = stream(response.response_gen)
    elif isinstance(response, AsyncStreamingResponse):
        response.response_gen = astream(response.response_gen)
    else:
        request.close()
        request.raise_failure()
    return response
