"""The callbacks of one request. Unlike a step or a middleware, nothing can be put around them."""

import logging

from langchain_core.callbacks import BaseCallbackManager, Callbacks

from .models import Models
from .scopes import UNGATED_SOURCE
from .steps import Steps
from .tools import Tools

__all__ = ["UNGATED_SOURCE", "Watcher", "watchers"]


class Watcher(Steps, Tools, Models):
    """Gates documents, screens history, and checks each tool and model call."""


def _is_not_ours(record: logging.LogRecord) -> bool:
    """LangChain logs what a callback raises. The caller is given a watcher's exception anyway."""
    return not (isinstance(record.args, tuple) and record.args[:1] == (Watcher.__name__,))


logging.getLogger("langchain_core.callbacks.manager").addFilter(_is_not_ours)


def watchers(callbacks: Callbacks) -> list[Watcher]:
    handlers = callbacks.handlers if isinstance(callbacks, BaseCallbackManager) else callbacks
    return [it for it in handlers or () if isinstance(it, Watcher)]
