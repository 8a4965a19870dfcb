"""Messages carry their provenance, and are withheld once it is stale."""

import copy
from collections.abc import Iterable, Sequence
from typing import Any

from llama_index.core.base.llms.types import TextBlock, ToolCallBlock
from llama_index.core.llms import ChatMessage, MessageRole

from .._answers import WITHHELD, Answers
from .._request import PROVENANCE, UNKNOWN, Provenance, merge
from ._turn import Turn

_AUTHORS = (MessageRole.USER, MessageRole.SYSTEM, MessageRole.DEVELOPER)
_RESULTS = (MessageRole.TOOL, MessageRole.FUNCTION)
# What ties a result to its call, and keeps a conversation valid.
_LINKS = ("tool_call_id", "name")

_answers = Answers()


def provenance_of(message: ChatMessage) -> Any:
    """None if it needs none."""
    if PROVENANCE in message.additional_kwargs or message.role in _AUTHORS:
        return message.additional_kwargs.get(PROVENANCE)
    is_bare = not message.additional_kwargs and all(type(it) is TextBlock for it in message.blocks)
    return (is_bare and _answers.get(message.content or "")) or UNKNOWN


def mark_answer(message: ChatMessage, provenance: Provenance) -> ChatMessage:
    """Marks it unless it has a mark, and will know its text if that comes back alone."""
    mark(message, message.additional_kwargs.get(PROVENANCE, provenance))
    _answers.add(message.content or "", provenance_of(message))
    return message


def mark(message: ChatMessage, provenance: Provenance) -> ChatMessage:
    # A provider may share one dictionary between its messages.
    message.additional_kwargs = {**message.additional_kwargs, PROVENANCE: provenance}
    return message


def unmarked(messages: Iterable[ChatMessage]) -> list[ChatMessage]:
    """As a model may be sent them: providers pass `additional_kwargs` on."""
    return [
        _with_kwargs(it, it.additional_kwargs.keys() - {PROVENANCE})
        if PROVENANCE in it.additional_kwargs
        else it
        for it in messages
    ]


def judged(messages: Sequence[ChatMessage], turn: Turn) -> list[ChatMessage]:
    return withholding(messages, turn.judge([provenance_of(it) for it in messages]))


def withholding(messages: Sequence[ChatMessage], stale: set[int]) -> list[ChatMessage]:
    """With a notice in the place of each stale message, and no result without its call."""
    kept, lost_calls = [], False
    for at, message in enumerate(messages):
        if message.role not in _RESULTS:
            # Calls that are only in a provider's own form cannot be emptied.
            lost_calls = at in stale and not _calls_in(message)
        elif lost_calls:
            continue
        kept.append(_notice(message) if at in stale else message)
    return kept


def _notice(message: ChatMessage) -> ChatMessage:
    notice = _with_kwargs(message, _LINKS)
    calls = [it.model_copy(update={"tool_kwargs": {}}) for it in _calls_in(message)]
    notice.blocks = [TextBlock(text=WITHHELD), *calls]
    return mark(notice, merge([]))


def _calls_in(message: ChatMessage) -> list[ToolCallBlock]:
    return [block for block in message.blocks if isinstance(block, ToolCallBlock)]


def _with_kwargs(message: ChatMessage, keys: Iterable[str]) -> ChatMessage:
    twin, keys = copy.copy(message), set(keys)
    twin.additional_kwargs = {k: it for k, it in message.additional_kwargs.items() if k in keys}
    return twin
