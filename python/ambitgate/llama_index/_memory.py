"""A conversation's memory, as one turn uses it."""

import copy
from collections.abc import Callable, Sequence
from typing import Any

from llama_index.core.llms import LLM, ChatMessage, MessageRole
from llama_index.core.memory import (
    BaseMemory,
    BaseMemoryBlock,
    ChatMemoryBuffer,
    ChatSummaryMemoryBuffer,
    FactExtractionMemoryBlock,
    Memory,
    StaticMemoryBlock,
    VectorMemory,
    VectorMemoryBlock,
)

from .._calls import threaded
from .._request import Guard
from ._history import judged, mark, mark_answer, provenance_of, unmarked
from ._marks import Ungated
from ._model import watched
from ._turn import Turn, within

_MEMORIES = (ChatMemoryBuffer, ChatSummaryMemoryBuffer, Memory, VectorMemory)
_BLOCKS = (FactExtractionMemoryBlock, StaticMemoryBlock, VectorMemoryBlock)


def covered(memory: BaseMemory, guard: Guard, ungated: Ungated) -> BaseMemory:
    """A view of the same messages, in which nothing that is made from them loses its provenance."""
    blocks = memory.memory_blocks if isinstance(memory, Memory) else []
    for part in (memory, *blocks):
        if not isinstance(part, _MEMORIES + _BLOCKS) and part not in ungated:
            raise TypeError(
                f"a {type(part).__name__} may repeat what an answer quoted, with no provenance; "
                "use `Memory`, or mark it as `ungated`"
            )
    if isinstance(memory, ChatSummaryMemoryBuffer):
        return _summarising(memory, guard)
    if isinstance(memory, Memory):
        twin = copy.copy(memory)
        vars(twin).update(
            memory_blocks=[_Block(it, guard) for it in blocks],
            # Provenance is never sent, so it must not push messages out.
            _estimate_token_count=lambda it: memory._estimate_token_count(
                unmarked([it])[0] if isinstance(it, ChatMessage) else it
            ),
        )
        return twin
    return memory


class TurnMemory:
    """Gives what is put in the turn's provenance, and shows what is taken out to `read` first."""

    def __init__(
        self,
        memory: BaseMemory,
        turn: Turn,
        read: Callable[[list[ChatMessage]], list[ChatMessage]] | None = None,
    ) -> None:
        self._memory, self._turn, self._read = memory, turn, read

    def __getattr__(self, name: str) -> Any:
        return getattr(self._memory, name)

    def get(self, *args: Any, **kwargs: Any) -> list[ChatMessage]:
        messages = self._memory.get(*args, **kwargs)
        return self._read(messages) if self._read else messages

    async def aget(self, *args: Any, **kwargs: Any) -> list[ChatMessage]:
        messages = await self._memory.aget(*args, **kwargs)
        return await threaded(self._read)(messages) if self._read else messages

    def put(self, message: ChatMessage) -> None:
        self._memory.put(self._marked(message))

    async def aput(self, message: ChatMessage) -> None:
        await self._memory.aput(self._marked(message))

    def _marked(self, message: ChatMessage) -> ChatMessage:
        is_answer = message.role != MessageRole.USER and self._turn.answers
        return mark_answer(message, self._turn.provenance()) if is_answer else message


def _summarising(memory: ChatSummaryMemoryBuffer, guard: Guard) -> BaseMemory:
    def summarise(messages: list[ChatMessage]) -> ChatMessage:
        def step(turn: Turn) -> ChatMessage:
            assert memory.llm
            twin = memory.model_copy(update={"llm": watched(memory.llm, turn.record)})
            summary = twin._summarize_oldest_chat_history(judged(messages, turn))
            return mark(summary, turn.provenance())

        # An earlier summary alone is left as it is.
        if len(messages) == 1 and messages[0].role == MessageRole.SYSTEM:
            return messages[0]
        return within(guard, step, repeatable=True)

    twin = copy.copy(memory)
    vars(twin)["_summarize_oldest_chat_history"] = summarise
    return twin


class _Block:
    """A block keeps text with no provenance, so it is given only messages that need none."""

    def __init__(self, block: BaseMemoryBlock[Any], guard: Guard) -> None:
        self._block, self._guard = block, guard

    def __getattr__(self, name: str) -> Any:
        return getattr(self._block, name)

    async def aput(self, messages: Sequence[ChatMessage], **kwargs: Any) -> None:
        def record(context: str, plain: str | None) -> None:
            within(self._guard, lambda turn: turn.record(context, plain))

        twin = copy.copy(self._block)
        models = {name: it for name, it in vars(twin).items() if isinstance(it, LLM)}
        vars(twin).update({name: watched(it, record) for name, it in models.items()})
        await twin.aput([it for it in messages if provenance_of(it) is None], **kwargs)
        vars(self._block).update(vars(twin), **models)
