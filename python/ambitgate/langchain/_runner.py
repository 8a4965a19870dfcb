"""Running something as one request, with callbacks of its own."""

from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from typing import TypeAlias, TypeVar

from langchain_core.callbacks import BaseCallbackManager, Callbacks
from langchain_core.runnables.config import RunnableConfig, var_child_runnable_config

from .._answers import Answers
from .._calls import threaded
from .._errors import Denied
from .._request import Guard, Request
from ._watcher import Watcher, watchers

T = TypeVar("T")

Step: TypeAlias = Callable[[RunnableConfig, Watcher, bool], T]
"""Is given the config to run with, its watcher, and whether this run is the whole request."""


def callbacks_of(config: RunnableConfig | None = None) -> Callbacks:
    """Those of `config`, or else those of the step that is running."""
    return (config or {}).get("callbacks") or (var_child_runnable_config.get() or {}).get(
        "callbacks"
    )


class Runner:
    """A guard inside a guard joins its request, unless it has gates, hooks or a lease of its own.

    A request that has had no effect yet runs again if a new release overtakes it.
    """

    def __init__(self, guard: Guard) -> None:
        self._guard = guard
        self._answers = Answers()

    def call(self, config: RunnableConfig | None, step: Step[T]) -> T:
        if outer := self.outer(config):
            return step(config or {}, outer, False)
        request = self._request(config)
        try:
            while True:
                watched, watcher = self._watch(config, request)
                try:
                    output = step(watched, watcher, True)
                    request.raise_failure()
                    return output
                except Denied:
                    if not (watcher.repeatable and request.retry()):
                        raise
        finally:
            request.close()

    async def acall(self, config: RunnableConfig | None, step: Step[Awaitable[T]]) -> T:
        if outer := self.outer(config):
            return await step(config or {}, outer, False)
        request = self._request(config)
        try:
            while True:
                watched, watcher = self._watch(config, request)
                try:
                    output = await step(watched, watcher, True)
                    request.raise_failure()
                    return output
                except Denied:
                    if not (watcher.repeatable and await threaded(request.retry)()):
                        raise
        finally:
            await threaded(request.close)()

    def stream(self, config: RunnableConfig | None, step: Step[Iterator[T]]) -> Iterator[T]:
        if outer := self.outer(config):
            yield from step(config or {}, outer, False)
            return
        request, started = self._request(config), False
        try:
            while True:
                watched, watcher = self._watch(config, request)
                try:
                    for part in step(watched, watcher, True):
                        request.raise_failure()
                        started = True
                        yield part
                    return request.raise_failure()
                except Denied:
                    if started or not (watcher.repeatable and request.retry()):
                        raise
        finally:
            request.close()

    async def astream(
        self, config: RunnableConfig | None, step: Step[AsyncIterator[T]]
    ) -> AsyncIterator[T]:
        if outer := self.outer(config):
            async for part in step(config or {}, outer, False):
                yield part
            return
        request, started = self._request(config), False
        try:
            while True:
                watched, watcher = self._watch(config, request)
                try:
                    async for part in step(watched, watcher, True):
                        request.raise_failure()
                        started = True
                        yield part
                    request.raise_failure()
                    return
                except Denied:
                    if started or not (watcher.repeatable and await threaded(request.retry)()):
                        raise
        finally:
            await threaded(request.close)()

    def outer(self, config: RunnableConfig | None = None) -> Watcher | None:
        """The watcher of a request that does all that this guard would."""
        return next((it for it in watchers(callbacks_of(config)) if self._within(it.guard)), None)

    def _within(self, outer: Guard) -> bool:
        extras = ("check", "lease", "on_assembly")
        same = all(getattr(self._guard, it) in (None, getattr(outer, it)) for it in extras)
        return same and set(self._guard.gates) <= set(outer.gates)

    def _request(self, config: RunnableConfig | None) -> Request:
        config = {**(var_child_runnable_config.get() or {}), **(config or {})}
        request_id = (config.get("metadata") or {}).get("request_id") or config.get("run_id")
        return Request(self._guard, str(request_id) if request_id else None)

    def _watch(
        self, config: RunnableConfig | None, request: Request
    ) -> tuple[RunnableConfig, Watcher]:
        watcher, callbacks = Watcher(self._guard, request, self._answers), callbacks_of(config)
        if isinstance(callbacks, BaseCallbackManager):
            callbacks = callbacks.copy()
            callbacks.add_handler(watcher, inherit=True)
        else:
            callbacks = [watcher, *(callbacks or ())]
        return {**(config or {}), "callbacks": callbacks}, watcher
