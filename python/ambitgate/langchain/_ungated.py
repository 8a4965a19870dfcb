"""Marking a source of text that is not the corpus."""

import functools
import inspect
from collections.abc import Callable
from typing import Any, TypeVar

from langchain_core.language_models import BaseLanguageModel
from langchain_core.messages import BaseMessage
from langchain_core.retrievers import BaseRetriever
from langchain_core.runnables import Runnable, RunnableBinding, RunnableWithFallbacks
from langchain_core.tools import BaseTool

from .._request import PROVENANCE
from ._classes import is_a, overriding
from ._history import UNGATED
from ._runner import callbacks_of
from ._watcher import UNGATED_SOURCE, watchers

T = TypeVar("T")

_NODE_HOOKS = ("before_agent", "before_model", "after_model", "after_agent")


def ungated(model: T) -> T:
    """A copy of a tool, a retriever, a middleware, a message or a model that reads no corpus.

    A guard takes the text of the first four as it is. It lets the model be sent a prompt of your
    own before any PASS, as to rewrite the question, and records that call as ungated. Stamped
    documents are still gated, stale history is still withheld, and a refusal stops them all.
    """
    marked: T = _marked(model)
    return marked


def _marked(source: Any) -> Any:
    # A tag on the model itself outlives `bind_tools`, which drops a binding's config.
    if isinstance(source, BaseLanguageModel | BaseTool | BaseRetriever):
        tag = UNGATED if isinstance(source, BaseLanguageModel) else UNGATED_SOURCE
        return source.model_copy(update={"tags": [*(source.tags or ()), tag]})
    if isinstance(source, BaseMessage):
        metadata = {PROVENANCE: UNGATED, **source.response_metadata}
        return source.model_copy(update={"response_metadata": metadata})
    if isinstance(source, RunnableBinding):
        return source.model_copy(update={"bound": _marked(source.bound)})
    if isinstance(source, RunnableWithFallbacks):
        fallbacks = [_marked(it) for it in source.fallbacks]
        return source.model_copy(
            update={"runnable": _marked(source.runnable), "fallbacks": fallbacks}
        )
    if isinstance(source, Runnable):
        return source.with_config(tags=[UNGATED])
    if is_a(source, "AgentMiddleware"):
        return _middleware(source)
    advice = "make a function a tool first, with `@tool`" if callable(source) else "see its help"
    raise TypeError(f"`ungated` cannot mark a {type(source).__name__}; {advice}")


def _middleware(middleware: Any) -> Any:
    kind = type(middleware)
    base = next(it for it in kind.__mro__ if it.__name__ == "AgentMiddleware")
    wrappers = {name: _vouching for name in _NODE_HOOKS} | {"wrap_model_call": _vouching_for_prompt}
    # An agent adds a step for each hook that a middleware overrides.
    hooks = {
        name: wrap(getattr(kind, name))
        for hook, wrap in wrappers.items()
        for name in (hook, f"a{hook}")
        if getattr(kind, name) is not getattr(base, name)
    }
    marked = overriding(middleware, hooks)
    marked.tools = [_marked(it) for it in getattr(middleware, "tools", ())]
    return marked


def _vouching(hook: Callable[..., Any]) -> Callable[..., Any]:
    def vouch() -> None:
        for watcher in watchers(callbacks := callbacks_of()):
            watcher.scope(getattr(callbacks, "parent_run_id", None)).vouched = True

    def vouching(*args: Any, **kwargs: Any) -> Any:
        vouch()
        return hook(*args, **kwargs)

    async def avouching(*args: Any, **kwargs: Any) -> Any:
        vouch()
        return await hook(*args, **kwargs)

    return functools.wraps(hook)(avouching if inspect.iscoroutinefunction(hook) else vouching)


def _vouching_for_prompt(hook: Callable[..., Any]) -> Callable[..., Any]:
    def handing_on(before: Any, handler: Callable[[Any], Any]) -> Callable[[Any], Any]:
        def hand_on(after: Any) -> Any:
            for watcher in watchers(callbacks_of()):
                watcher.vouch_for_edit(_prompt(before), _prompt(after))
            return handler(after)

        return hand_on

    def vouching(self: Any, request: Any, handler: Callable[[Any], Any]) -> Any:
        return hook(self, request, handing_on(request, handler))

    async def avouching(self: Any, request: Any, handler: Callable[[Any], Any]) -> Any:
        return await hook(self, request, handing_on(request, handler))

    return functools.wraps(hook)(avouching if inspect.iscoroutinefunction(hook) else vouching)


def _prompt(request: Any) -> list[BaseMessage]:
    return [*filter(None, [request.system_message]), *request.messages]
