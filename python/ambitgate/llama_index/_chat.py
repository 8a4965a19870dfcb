"""Guarding a chat engine: each message is one turn, on a copy that has that turn's history."""

import copy
from collections.abc import Callable
from functools import partial
from typing import Any

from llama_index.core.chat_engine import (
    CondensePlusContextChatEngine,
    CondenseQuestionChatEngine,
    ContextChatEngine,
    SimpleChatEngine,
)
from llama_index.core.llms import ChatMessage

from .._calls import threaded
from .._request import Guard
from ._engines import gated_synthesizer
from ._graph import override
from ._history import judged, unmarked
from ._marks import Ungated
from ._memory import TurnMemory, covered
from ._model import watched
from ._turn import Turn, awithin, within

_ENGINES = (
    CondensePlusContextChatEngine,
    CondenseQuestionChatEngine,
    ContextChatEngine,
    SimpleChatEngine,
)


def guard_chat(engine: Any, guard: Guard, ungated: Ungated) -> None:
    if not isinstance(engine, _ENGINES):
        raise TypeError(f"the history of a {type(engine).__name__} cannot be guarded")
    covered(engine._memory, guard, ungated)
    # This one stores the question first, and would store it twice.
    repeatable = not isinstance(engine, SimpleChatEngine)

    def read(turn: Turn, messages: list[ChatMessage]) -> list[ChatMessage]:
        return unmarked(judged(messages, turn))

    def prepare(engine: Any, turn: Turn, history: list[ChatMessage] | None) -> tuple[Any, Any]:
        twin = copy.copy(engine)
        twin._llm = watched(engine._llm, turn.record)
        memory = covered(engine._memory, guard, ungated)
        twin._memory = TurnMemory(memory, turn, partial(read, turn))
        if make := getattr(type(twin), "_get_response_synthesizer", None):
            twin._get_response_synthesizer = lambda *args, **kwargs: gated_synthesizer(
                make(twin, *args, **kwargs), guard
            )
        # The others put it in their memory, and read it from there.
        if history and isinstance(engine, CondenseQuestionChatEngine):
            history = read(turn, history)
        return twin, history

    def entrance(name: str) -> Callable[..., Any]:
        def call(self: Any, message: str, chat_history: Any = None, *args: Any, **kw: Any) -> Any:
            def step(turn: Turn) -> Any:
                twin, history = prepare(self, turn, chat_history)
                return getattr(type(self), name)(twin, message, history, *args, **kw)

            return within(guard, step, repeatable=repeatable)

        async def acall(
            self: Any, message: str, chat_history: Any = None, *args: Any, **kw: Any
        ) -> Any:
            async def step(turn: Turn) -> Any:
                twin, history = await threaded(prepare)(self, turn, chat_history)
                return await getattr(type(self), name)(twin, message, history, *args, **kw)

            return await awithin(guard, step, repeatable=repeatable)

        return acall if name.startswith("a") else call

    override(
        engine, **{it: entrance(it) for it in ("chat", "stream_chat", "achat", "astream_chat")}
    )
