"""Guarding the stages of a query: its retriever, postprocessors and synthesizer."""

import copy
from collections.abc import AsyncGenerator, Callable, Generator
from types import MethodType
from typing import Any, NoReturn, TypeVar

from llama_index.core import postprocessor
from llama_index.core.base.response.schema import AsyncStreamingResponse, StreamingResponse
from llama_index.core.llms import LLM
from llama_index.core.postprocessor.types import BaseNodePostprocessor
from llama_index.core.query_engine import CitationQueryEngine
from llama_index.core.response_synthesizers import BaseSynthesizer
from llama_index.core.schema import NodeWithScore

from .._calls import threaded
from .._gate import Admitted
from .._request import Guard, no_pass
from ._graph import Rewriter, override
from ._model import BeforeCall, watched
from ._nodes import as_shown, has_origin, origin_of, scored, set_origin, stamped_keys
from ._turn import Turn, awithin, current, within

T = TypeVar("T")

# These work within the process. Any other, a subclass too, may send text out.
_LOCAL = (
    postprocessor.FixedRecencyPostprocessor,
    postprocessor.KeywordNodePostprocessor,
    postprocessor.LongContextReorder,
    postprocessor.MetadataReplacementPostProcessor,
    postprocessor.PrevNextNodePostprocessor,
    postprocessor.SentenceTransformerRerank,
    postprocessor.SimilarityPostprocessor,
    postprocessor.TimeWeightedPostprocessor,
)


def guard_queries(engine: object, guard: Guard) -> None:
    """Makes each query one turn, which its stages share."""
    _in_turns(engine, "query", guard, None)
    if isinstance(engine, CitationQueryEngine):
        override(engine, _create_citation_nodes=_cut_citations)


def guard_source(source: object, method: str, guard: Guard) -> None:
    """Gates all that a retriever's or a store's `method` returns."""

    def admit(turn: Turn, result: Any) -> None:
        nodes = scored(result if isinstance(result, list) else result.nodes or ())
        turn.admit(nodes)
        hand_over(turn, lambda: as_shown(nodes))

    _in_turns(source, method, guard, admit)


def hand_over(turn: Turn, text: Callable[[], str]) -> None:
    """Text that leaves all guards is recorded as it goes, since no model call will be."""
    if turn.parent is None:
        turn.record(text())


def _in_turns(
    part: object, name: str, guard: Guard, admit: Callable[[Turn, Any], None] | None
) -> None:
    def call(self: object, *args: Any, **kwargs: Any) -> Any:
        def step(turn: Turn) -> Any:
            result = getattr(type(self), name)(self, *args, **kwargs)
            if admit:
                admit(turn, result)
            return result

        return within(guard, step, repeatable=True, is_stage=bool(admit))

    async def acall(self: object, *args: Any, **kwargs: Any) -> Any:
        async def step(turn: Turn) -> Any:
            result = await getattr(type(self), f"a{name}")(self, *args, **kwargs)
            if admit:
                await threaded(admit)(turn, result)
            return result

        return await awithin(guard, step, repeatable=True, is_stage=bool(admit))

    override(part, **{name: call, f"a{name}": acall})


def _cut_citations(engine: CitationQueryEngine, nodes: list[NodeWithScore]) -> list[NodeWithScore]:
    """The pieces have new ids and text, so the gate judges the chunks that they were cut from."""
    cut = MethodType(type(engine)._create_citation_nodes, engine)
    origins = [origin_of(it.node) for it in nodes]
    of_pieces = [origin for it, origin in zip(nodes, origins, strict=True) for _ in cut([it])]
    pieces: list[NodeWithScore] = cut(nodes)
    for piece, origin in zip(pieces, of_pieces, strict=True):
        set_origin(piece.node, origin)
    return pieces


def gated_synthesizer(original: BaseSynthesizer, guard: Guard) -> BaseSynthesizer:
    factory = getattr(original, "_program_factory", None)
    if factory is not None and not isinstance(factory, MethodType):
        raise TypeError("a `program_factory` has a model of its own, which cannot be guarded")

    def working_copy(turn: Turn) -> BaseSynthesizer:
        # Its models keep the turn, since a stream may call them when the turn is over.
        twin = _with_models(gated, turn.record)
        for name in entrances:
            del vars(twin)[name]
        return twin

    def synthesize(query: Any, nodes: list[NodeWithScore], *args: Any, **kwargs: Any) -> Any:
        def step(turn: Turn) -> Any:
            admitted = turn.admit(nodes)
            response = working_copy(turn).synthesize(query, nodes, *args, **kwargs)
            return _finish(response, turn, admitted)

        return within(guard, step, is_stage=True)

    async def asynthesize(query: Any, nodes: list[NodeWithScore], *args: Any, **kwargs: Any) -> Any:
        async def step(turn: Turn) -> Any:
            admitted = await threaded(turn.admit)(nodes)
            response = await working_copy(turn).asynthesize(query, nodes, *args, **kwargs)
            return _finish(response, turn, admitted)

        return await awithin(guard, step, is_stage=True)

    # The other ways in take bare text, which cannot be gated.
    entrances: dict[str, object] = {
        name: refuse for name in dir(original) if "get_response" in name
    }
    entrances.update(synthesize=synthesize, asynthesize=asynthesize)
    gated = Rewriter(lambda *_: None).inside(original)
    vars(gated).update(entrances)
    return gated


def _finish(response: Any, turn: Turn, admitted: Admitted | None) -> Any:
    """A stream may call the model late, so it keeps the request open until it ends."""

    def stream(tokens: Generator[str, None, None]) -> Generator[str, None, None]:
        try:
            yield from tokens
            turn.request.raise_failure()
        finally:
            turn.shared.release()

    async def astream(tokens: AsyncGenerator[str, None]) -> AsyncGenerator[str, None]:
        try:
            async for token in tokens:
                yield token
            turn.request.raise_failure()
        finally:
            await turn.shared.arelease()

    if admitted:
        response.metadata = {**(response.metadata or {}), "ambitgate": admitted.decision}
    if isinstance(response, StreamingResponse):
        turn.shared.hold()
        response.response_gen = stream(response.response_gen)
    elif isinstance(response, AsyncStreamingResponse):
        turn.shared.hold()
        response.response_gen = astream(response.response_gen)
    return response


def gated_postprocessor(
    original: BaseNodePostprocessor, guard: Guard, *, is_ungated: bool
) -> BaseNodePostprocessor:
    """One that may send text out, as a hosted reranker does, is given only what has passed."""
    has_model = _has_model(original)
    needs_pass = has_model or not (is_ungated or type(original) in _LOCAL)

    def prepare(turn: Turn, nodes: list[NodeWithScore]) -> BaseNodePostprocessor:
        if needs_pass and nodes:
            turn.admit(nodes)
        return _with_models(original, turn.record) if has_model else original

    def postprocess(nodes: list[NodeWithScore], *args: Any, **kwargs: Any) -> Any:
        def step(turn: Turn) -> Any:
            edit = _Edit(nodes, original)
            kept = prepare(turn, nodes).postprocess_nodes(edit.nodes, *args, **kwargs)
            return edit.end(kept, turn)

        return within(guard, step, is_stage=True)

    async def apostprocess(nodes: list[NodeWithScore], *args: Any, **kwargs: Any) -> Any:
        async def step(turn: Turn) -> Any:
            edit, working = _Edit(nodes, original), await threaded(prepare)(turn, nodes)
            return edit.end(await working.apostprocess_nodes(edit.nodes, *args, **kwargs), turn)

        return await awithin(guard, step, is_stage=True)

    gated = _with_models(original, refuse)
    vars(gated).update(postprocess_nodes=postprocess, apostprocess_nodes=apostprocess)
    return gated


class _Edit:
    """Copies of nodes for a postprocessor to change, and what the gate is to judge them by."""

    def __init__(self, nodes: list[NodeWithScore], editor: BaseNodePostprocessor) -> None:
        origins = [origin_of(it.node) for it in nodes]
        self._origins = {it.node_id: origin for it, origin in zip(nodes, origins, strict=True)}
        self.nodes = [it.model_copy(update={"node": copy.copy(it.node)}) for it in nodes]
        swapped_in = getattr(editor, "target_metadata_key", None)
        for it, origin in zip(self.nodes, origins, strict=True):
            set_origin(it.node, origin)
            metadata = vars(it.node)["metadata"] = dict(it.metadata)
            keys = stamped_keys(it.node)
            if swapped_in and keys is not None and swapped_in not in keys:
                metadata.pop(swapped_in, None)

    def end(self, kept: list[NodeWithScore], turn: Turn) -> list[NodeWithScore]:
        for it in kept:
            if it.node_id in self._origins and not has_origin(it.node):
                set_origin(it.node, self._origins[it.node_id])
        # What it dropped is in no answer, and the next stage names what it kept.
        turn.has_searched = False
        turn.found.clear()
        turn.answers.clear()
        return kept


def refuse(*args: object, **kwargs: object) -> NoReturn:
    if turn := current.get():
        turn.request.refuse(no_pass())
    raise no_pass()


def _with_models(part: T, before_call: BeforeCall) -> T:
    """A copy of `part` whose models ask first."""
    rewrite = Rewriter(lambda it, _: watched(it, before_call) if isinstance(it, LLM) else None)
    return rewrite.inside(part)


def _has_model(part: object) -> bool:
    values: list[object] = []
    Rewriter(lambda value, _: values.append(value)).inside(part)
    return any(isinstance(value, LLM) for value in values)
