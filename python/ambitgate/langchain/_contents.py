"""Finding and replacing the documents, messages and strings in a step's input or a state."""

import copy
import dataclasses
from collections.abc import Iterable, Mapping
from typing import Any

from langchain_core.documents import Document
from langchain_core.messages import BaseMessage, convert_to_messages
from langchain_core.prompt_values import PromptValue
from langchain_core.runnables import Runnable
from pydantic import BaseModel

_ROLES = ("user", "human", "assistant", "ai", "tool", "function", "system", "developer")
_SCALARS = {type(None), bool, int, float}
_CONTAINERS = {dict, list, tuple}


class Contents:
    """All that a value holds, at any depth."""

    __slots__ = ("_visited", "conversations", "documents", "texts")

    def __init__(self, value: object) -> None:
        self.documents: list[Document] = []
        self.texts: list[str] = []
        """The strings that are not in a document or a message."""
        self.conversations: list[list[tuple[object, BaseMessage]]] = []
        """Each list of messages: every one as it was found, and as a `BaseMessage`."""
        self._visited: set[int] = set()
        if type(value) is str:
            self.texts.append(value)
        else:
            self._add([value])

    @property
    def messages(self) -> list[BaseMessage]:
        return [message for conversation in self.conversations for _, message in conversation]

    def _add(self, values: Iterable[Any], *, listed: bool = False) -> None:
        conversation = []
        for value in values:
            # Exact types come first: `isinstance` is slow for Pydantic's classes.
            kind = type(value)
            if kind is Document:
                self.documents.append(value)
            elif isinstance(value, str):
                self.texts.append(value if kind is str else str.__str__(value))
            elif kind in _SCALARS or id(value) in self._visited:
                continue
            elif message := _as_message(value, listed):
                conversation.append((value, message))
            elif kind not in _CONTAINERS and isinstance(value, Document):
                self.documents.append(value)
            else:
                self._visited.add(id(value))
                if isinstance(value, list | tuple):
                    self._add(value, listed=True)
                elif fields := members(value):
                    if "messages" in fields:
                        self._add([fields["messages"]], listed=True)
                    self._add([it for name, it in fields.items() if name != "messages"])
        if conversation:
            self.conversations.append(conversation)


def members(value: object) -> Mapping[Any, Any]:
    """The items of a mapping, or the fields of a Pydantic model or a dataclass."""
    if type(value) is dict or isinstance(value, Mapping):
        # A tool must get the arguments that the model gave it.
        return {} if value.get("type") == "tool_call" else value
    if isinstance(value, BaseModel):
        return {} if isinstance(value, Runnable | PromptValue) else vars(value)
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        return {it.name: getattr(value, it.name, None) for it in dataclasses.fields(value)}
    # LangGraph's `Send` is neither.
    return {"arg": getattr(value, "arg", None)} if type(value).__name__ == "Send" else {}


def assign(holder: object, name: Any, value: object) -> None:
    """Sets one of `members(holder)`, even if that is frozen."""
    if isinstance(holder, dict):
        holder[name] = value
    else:
        object.__setattr__(holder, name, value)


class Replacements:
    """What takes the place of some objects, known by their identity, and of some strings."""

    def __init__(self) -> None:
        self.in_lists: dict[int, list[object]] = {}
        self.elsewhere: dict[int, object] = {}
        self.texts: dict[str, str] = {}

    def __bool__(self) -> bool:
        return bool(self.in_lists or self.texts)

    def apply(self, value: Any, within: tuple[int, ...] = ()) -> Any:
        """A copy of whatever changes. The rest is shared, and `value` is left as it is."""
        if isinstance(value, str):
            return self.texts.get(value, value)
        if isinstance(value, Document | BaseMessage) or id(value) in self.elsewhere:
            return self.elsewhere.get(id(value), value)
        if id(value) in within:
            return value
        within = (*within, id(value))
        if isinstance(value, list | tuple):
            items: list[object] = []
            for it in value:
                items += (
                    self.in_lists[id(it)] if id(it) in self.in_lists else [self.apply(it, within)]
                )
            if len(items) == len(value) and all(a is b for a, b in zip(items, value, strict=True)):
                return value
            return getattr(value, "_make", type(value))(items)
        fields = members(value)
        changed = {
            k: new for k, old in fields.items() if (new := self.apply(old, within)) is not old
        }
        if changed:
            value = dict(value) if isinstance(value, Mapping) else copy.copy(value)
            for name, new in changed.items():
                assign(value, name, new)
        return value


def text_parts(message: BaseMessage) -> list[str]:
    """Its text, block by block. Images and tool calls are not text."""
    if isinstance(message.content, str):
        return [message.content]
    parts = (it if isinstance(it, str) else it.get("text") for it in message.content)
    return [it for it in parts if isinstance(it, str)]


def _as_message(value: Any, listed: bool) -> BaseMessage | None:
    if type(value) not in _CONTAINERS and isinstance(value, BaseMessage):
        return value
    if not listed:
        return None
    if isinstance(value, dict) and ("content" in value or "tool_calls" in value):
        role = value.get("role", value.get("type"))
    elif isinstance(value, tuple | list) and len(value) == 2 and isinstance(value[1], str):
        role = value[0]
    else:
        return None
    if not isinstance(role, str) or role not in _ROLES:
        return None
    try:
        return convert_to_messages([copy.copy(value)])[0]
    except (KeyError, ValueError):
        return None
