"""A model that asks before each call.

Instrumentation handlers cannot do this, since their exceptions are swallowed. Nor can a context
variable, which is lost on the way to a worker thread and is gone by the time that a stream starts.
"""

import copy
import inspect
import json
from collections.abc import Callable, Sequence
from typing import Any

from llama_index.core.llms import LLM, ChatMessage

from .._calls import threaded

_CALLS = ("chat", "complete", "stream_chat", "stream_complete")
_STRUCTURED_CALLS = ("structured_predict", "stream_structured_predict")


def watched(llm: LLM, before_call: Callable[[str], None]) -> LLM:
    """A copy of `llm`, of the same class, that first gives `before_call` what it is to send."""
    twin = copy.copy(llm)
    for name in (prefix + call for call in _CALLS + _STRUCTURED_CALLS for prefix in ("", "a")):
        # The stock structured calls end in one of the others. A provider's own may not.
        if "structured" not in name or getattr(type(llm), name) is not getattr(LLM, name):
            vars(twin)[name] = _watched_call(llm, name, before_call)
    return twin


def _watched_call(llm: LLM, name: str, before_call: Callable[[str], None]) -> Callable[..., Any]:
    # The original's, so that a `chat` that is built on `complete` counts once.
    original = getattr(llm, name)

    def context(*args: Any, **kwargs: Any) -> str:
        given = inspect.signature(getattr(LLM, name)).bind(llm, *args, **kwargs).arguments
        if "messages" in given:
            return _serialised(given["messages"])
        if "structured" in name:
            return _serialised(given["prompt"].format_messages(**given.get("prompt_args", {})))
        return str(given["prompt"])

    def call(*args: Any, **kwargs: Any) -> Any:
        before_call(context(*args, **kwargs))
        return original(*args, **kwargs)

    async def acall(*args: Any, **kwargs: Any) -> Any:
        await threaded(before_call)(context(*args, **kwargs))
        return await original(*args, **kwargs)

    return acall if name.startswith("a") else call


def _serialised(messages: Sequence[ChatMessage]) -> str:
    dumped = [message.model_dump(mode="json", exclude_none=True) for message in messages]
    return json.dumps(dumped, ensure_ascii=False, sort_keys=True)
