"""Copying an engine with some of its parts replaced, and leaving the original as it is."""

import copy
from collections.abc import Callable
from types import MethodType
from typing import Any, TypeVar

from llama_index.core.chat_engine.types import BaseChatEngine
from llama_index.core.postprocessor.types import BaseNodePostprocessor
from llama_index.core.prompts.mixin import PromptMixin
from llama_index.core.schema import IndexNode
from llama_index.core.tools import BaseTool
from llama_index.core.types import BasePydanticProgram

T = TypeVar("T")

# Engines, retrievers, synthesizers, selectors and query transforms are all `PromptMixin`s.
# Indexes and stores are not, and stay shared.
_PARTS = (
    PromptMixin,
    BaseChatEngine,
    BaseNodePostprocessor,
    BasePydanticProgram,
    BaseTool,
    IndexNode,
)


class Rewriter:
    """`replace(value, owner)` returns what takes a value's place, or None to look inside it."""

    def __init__(self, replace: Callable[[Any, Any], Any]) -> None:
        self._replace = replace
        self._copies: dict[int, Any] = {}

    def __call__(self, value: Any, owner: Any = None) -> Any:
        if (replacement := self._replace(value, owner)) is not None:
            return replacement
        if isinstance(value, _PARTS):
            return self.inside(value)
        if isinstance(value, MethodType) and isinstance(value.__self__, _PARTS):
            return MethodType(value.__func__, self.inside(value.__self__))
        # A container that holds no part stays shared, so that what is added to it is seen.
        if type(value) is dict:
            members = {key: self(item, owner) for key, item in value.items()}
            return value if all(members[key] is value[key] for key in value) else members
        if type(value) in (list, tuple):
            items = [self(item, owner) for item in value]
            same = all(new is old for new, old in zip(items, value, strict=True))
            return value if same else type(value)(items)
        return value

    def inside(self, part: T) -> T:
        """A copy of `part`, with each of its attributes rewritten."""
        if id(part) not in self._copies:
            twin = self._copies[id(part)] = copy.copy(part)
            for attributes in (vars(twin), getattr(twin, "__pydantic_private__", None) or {}):
                attributes.update({name: self(it, part) for name, it in attributes.items()})
        found: T = self._copies[id(part)]
        return found


def override(part: object, **methods: Callable[..., Any]) -> None:
    """Gives one object methods of its own, which a `Rewriter` binds to each copy of it."""
    vars(part).update({name: MethodType(method, part) for name, method in methods.items()})


def kinds_of(part: object) -> set[str]:
    """The names of its classes, since the package that has one need not be installed."""
    return {kind.__name__ for kind in type(part).__mro__}
