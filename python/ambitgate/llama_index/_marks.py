"""What the user has marked as `ungated`, and what has a guard already."""

import copy
from collections.abc import Callable, Iterable
from typing import Any, TypeVar, overload

from llama_index.core.llms import ChatMessage
from llama_index.core.tools import BaseTool, FunctionTool

from .._request import merge
from ._history import mark

T = TypeVar("T")
Tool = TypeVar("Tool", bound=BaseTool)

_UNGATED = "_ambitgate_ungated"
_GUARDED = "_ambitgate_guarded"


@overload
def ungated(part: Tool) -> Tool: ...
@overload
def ungated(part: Callable[..., Any]) -> FunctionTool: ...
@overload
def ungated(part: T) -> T: ...
def ungated(part: Any) -> Any:
    """A copy that a guard takes on trust, because it holds no text from a corpus.

    It may be a tool or its function, a message, a memory or one of its blocks, a part whose model
    is sent only the question, or a postprocessor that sends no text out.
    """
    if isinstance(part, ChatMessage):
        return mark(copy.copy(part), merge([]))
    if callable(part) and not isinstance(part, BaseTool):
        part = FunctionTool.from_defaults(part)
    twin = copy.copy(part)
    vars(twin)[_UNGATED] = True
    return twin


class Ungated:
    """The parts that were given to `guard` as `ungated`, and those that are marked."""

    def __init__(self, parts: Iterable[object]) -> None:
        self._parts = list(parts)

    def __contains__(self, part: object) -> bool:
        function = part.real_fn if isinstance(part, FunctionTool) else None
        # A bound method is a new object each time, and is only ever equal.
        named = any(it is part or (function and it == function) for it in self._parts)
        return named or _has(part, _UNGATED)

    def add(self, part: object) -> None:
        self._parts.append(part)


def set_guarded(part: T) -> T:
    vars(part)[_GUARDED] = True
    return part


def is_guarded(part: object) -> bool:
    return _has(part, _GUARDED)


def _has(part: object, flag: str) -> bool:
    return flag in getattr(part, "__dict__", ())
