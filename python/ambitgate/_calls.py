"""Operations by name, and the asynchronous twin of a call that waits."""

import asyncio
import functools
import json
from collections.abc import Callable, Coroutine
from os import PathLike
from typing import Any, ParamSpec, TypeAlias, TypeVar

from . import _native

P = ParamSpec("P")
T = TypeVar("T")

StrPath: TypeAlias = str | PathLike[str]


def call(connection: _native.Connection, operation: str, /, **request: object) -> Any:
    return json.loads(connection.call(operation, json.dumps(request)))


def threaded(function: Callable[P, T]) -> Callable[P, Coroutine[Any, Any, T]]:
    """Runs `function` in the event loop's executor, where concurrent calls share a commit."""

    @functools.wraps(function)
    async def twin(*args: P.args, **kwargs: P.kwargs) -> T:
        return await asyncio.to_thread(function, *args, **kwargs)

    return twin


def to_bytes(text: str | bytes) -> bytes:
    """UTF-8. A lone surrogate, as a bad PDF can leave, is no reason to lose the evidence."""
    return text.encode(errors="surrogatepass") if isinstance(text, str) else text
