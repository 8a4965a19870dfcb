"""A model that asks before each call.

Instrumentation handlers cannot do this, since their exceptions are swallowed.
"""

import copy
import inspect
import json
from collections.abc import Callable, Mapping, Sequence
from functools import cache
from typing import Any, TypeAlias

from llama_index.core.llms import LLM, ChatMessage
from llama_index.core.llms.function_calling import FunctionCallingLLM

from .._calls import threaded

BeforeCall: TypeAlias = Callable[[str, str | None], None]
"""Is given all that is to be sent and, where that is JSON, the plain text in it."""

_CALLS = ("chat", "complete", "stream_chat", "stream_complete")
# The stock forms of these end in one of the others. A provider's own may not.
_DERIVED_CALLS = (
    "structured_predict",
    "stream_structured_predict",
    "chat_with_tools",
    "stream_chat_with_tools",
)
_ORIGINAL = "_ambitgate_original"


def watched(llm: LLM, before_call: BeforeCall) -> LLM:
    """A copy of `llm`, of the same class, that asks `before_call` in place of any earlier one."""
    twin = copy.copy(llm)
    original = vars(twin).setdefault(_ORIGINAL, llm)
    for name in _calls_of(type(llm)):
        vars(twin)[name] = _watched_call(original, name, before_call)
    return twin


@cache
def _calls_of(kind: type) -> list[str]:
    names = (prefix + call for call in _CALLS + _DERIVED_CALLS for prefix in ("", "a"))
    return [
        name
        for name in names
        if name.removeprefix("a") in _CALLS
        or getattr(kind, name, None) not in (None, getattr(FunctionCallingLLM, name))
    ]


@cache
def _signature(name: str) -> inspect.Signature:
    return inspect.signature(getattr(FunctionCallingLLM, name))


def _watched_call(llm: LLM, name: str, before_call: BeforeCall) -> Callable[..., Any]:
    def ask(*args: Any, **kwargs: Any) -> None:
        given = _signature(name).bind(llm, *args, **kwargs).arguments
        if name.endswith("complete"):
            return before_call(str(given["prompt"]), None)
        messages = _messages_in(given)
        dumped = [message.model_dump(mode="json", exclude_none=True) for message in messages]
        plain = "\n".join(message.content or "" for message in messages)
        return before_call(json.dumps(dumped, ensure_ascii=False, sort_keys=True), plain)

    # These call the original, so that a `chat` that is built on `complete` counts once.
    def call(*args: Any, **kwargs: Any) -> Any:
        ask(*args, **kwargs)
        return getattr(llm, name)(*args, **kwargs)

    async def acall(*args: Any, **kwargs: Any) -> Any:
        await threaded(ask)(*args, **kwargs)
        return await getattr(llm, name)(*args, **kwargs)

    return acall if name.startswith("a") else call


def _messages_in(given: Mapping[str, Any]) -> Sequence[ChatMessage]:
    if "prompt" in given:
        return list(given["prompt"].format_messages(**given.get("prompt_args", {})))
    if "messages" in given:
        return list(given["messages"])
    last = given.get("user_msg")
    last = ChatMessage(last) if isinstance(last, str) else last
    return [*(given.get("chat_history") or ()), *([last] if last else [])]
