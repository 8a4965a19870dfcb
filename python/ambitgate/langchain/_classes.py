"""Working with classes of the user's, and of packages that need not be installed."""

import copy
from collections.abc import Mapping
from typing import TypeVar

T = TypeVar("T")


def is_a(value: object, name: str) -> bool:
    return any(kind.__name__ == name for kind in type(value).__mro__)


def overriding(value: T, methods: Mapping[str, object]) -> T:
    """A shallow copy with these methods replaced. Frameworks still take it for what it was."""
    kind = type(value)
    changed = copy.copy(value)
    subclass = type(kind.__name__, (kind,), {"__module__": kind.__module__, **methods})
    object.__setattr__(changed, "__class__", subclass)
    return changed
