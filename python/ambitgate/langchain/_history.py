"""Where each message, string and document of one request came from, and whether it is stale."""

import hashlib
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from itertools import chain
from typing import Any

from langchain_core.documents import Document
from langchain_core.messages import AIMessage, BaseMessage, ToolMessage, convert_to_openai_messages

from .._answers import WITHHELD, Answers
from .._calls import to_bytes
from .._native import SOURCE_CONTENT_SHA256
from .._request import PROVENANCE, UNKNOWN, Chunk, Provenance, Request
from ._contents import Contents, Replacements, members, text_parts
from ._ingest import chunk

UNGATED = "ambitgate:ungated"
"""The tag of a model, and the provenance of a message, that the user has marked."""

_BY_STAMP = "by stamp"
_UNANSWERED = "[This call did not finish.]"
# A graph routes on such values, and they are too short to quote a page.
_WORD = re.compile(r"[\w.:-]{0,40}", re.ASCII)


@dataclass
class View:
    """A value as a model may see it."""

    replacements: Replacements = field(default_factory=Replacements)
    fresh: dict[str, Provenance] = field(default_factory=dict)
    stale: dict[str, Provenance] = field(default_factory=dict)
    unfit: set[Provenance] = field(default_factory=set)
    withheld: int = 0

    def withholds(self, text: str, provenance: Provenance) -> bool:
        stale = provenance in self.unfit
        self.withheld += stale
        if provenance != UNGATED:
            (self.stale if stale else self.fresh)[text] = provenance
        return stale


class History:
    """A message carries its own provenance. That of a string or a document is kept here."""

    def __init__(self, request: Request, answers: Answers) -> None:
        self._request = request
        self._answers = answers
        self.nothing = request.provenance([])
        self.given: set[str] = set()
        """The user's own text."""
        self.built: set[str] = set()
        """Text that a step has made, with nothing to show where it came from."""
        self.texts: dict[str, Provenance] = {}
        self.calls: dict[str | None, Provenance] = {}
        """Of the message that made each tool call."""
        self._fresh = {UNGATED, self.nothing}
        self._passed: dict[object, Chunk | None] = {}
        self._passed_texts: dict[int, str] = {}
        """By the document's identity, to spare each later step the making of its key."""
        self._restored: dict[int, tuple[object, Provenance]] = {}
        self._originals: dict[int, tuple[object, list[object]]] = {}

    def origin(self, message: BaseMessage) -> Provenance | None:
        """Its provenance, or `UNKNOWN`, or None for the user's own."""
        mark = message.response_metadata.get(PROVENANCE, None)
        if mark is not None and mark != UNKNOWN:
            return mark if isinstance(mark, str) else UNKNOWN
        if mark or getattr(message, "tool_calls", None) or self.is_built(message):
            return UNKNOWN
        parts = text_parts(message)
        if self.given.issuperset(parts):
            return None
        text = "".join(parts)
        remembered = self._answers.get(text) if _is_answer(message) else None
        return self.texts.get(text) or remembered or UNKNOWN

    def is_built(self, message: BaseMessage) -> bool:
        """Whether a step of this request made it, and nothing has vouched for it since."""
        return bool(self.built) and any(it in self.built for it in text_parts(message))

    def give(self, contents: Contents) -> None:
        """Takes these for the user's own, except answers and what a step has built."""
        for text in contents.texts:
            if text not in self.texts and text not in self.built:
                if may_quote(text) and (provenance := self._answers.get(text)):
                    self.texts[text] = provenance
                else:
                    self.given.add(text)
        for message in contents.messages:
            if not _is_answer(message) and PROVENANCE not in message.response_metadata:
                parts = text_parts(message)
                if not self.is_built(message) and "".join(parts) not in self.texts:
                    self.given.update(parts)

    def build(self, texts: Iterable[str]) -> None:
        self.built.update(it for it in texts if it not in self.given and it not in self.texts)

    def note(self, text: str, provenance: Provenance) -> None:
        """Gives a provenance to text that this request has made."""
        if text not in self.given and id(text) not in self._restored:
            self.texts[text] = provenance
            self._answers.add(text, provenance)

    def mark(self, message: BaseMessage, provenance: Provenance) -> None:
        """Writes the provenance into a message that this request has made."""
        message.response_metadata = {**message.response_metadata, PROVENANCE: provenance}
        if provenance != UNKNOWN:
            parts = text_parts(message)
            self.built.difference_update(parts)
            self.note("".join(parts), provenance)
            self._note_calls(message, provenance)

    def answered(self, message: BaseMessage, provenance: Provenance) -> None:
        """Marks a model's answer. What it rests on was judged just before the call."""
        self.mark(message, provenance)
        if provenance != UNKNOWN:
            self._fresh.add(provenance)

    def passed(self, chunks: Iterable[Chunk]) -> None:
        for it in chunks:
            document = it.item
            self._passed[_key(document)] = it
            self._passed_texts[id(document)] = document.page_content

    def exempt(self, documents: Iterable[Document]) -> None:
        """These came from a source that the user has marked as ungated."""
        self._passed.update({_key(it): None for it in documents})

    def unseen(self, documents: list[Document]) -> list[Document]:
        """Those that have not passed in this request, and are not from a checkpoint."""
        passed, restored = self._passed, self._restored
        others = [it for it in documents if self._passed_texts.get(id(it)) is not it.page_content]
        return [it for it in others if _key(it) not in passed and id(it) not in restored]

    def chunks(self, documents: list[Document]) -> list[Chunk]:
        return [found for it in documents if (found := self._passed.get(_key(it)))]

    def restore(self, contents: Contents, ledger: Mapping[str, Provenance]) -> None:
        """Takes up the values of a checkpoint, and the `ledger` that was saved with them."""
        for message in contents.messages:
            self._note_calls(message, message.response_metadata.get(PROVENANCE, UNKNOWN))
        for item, text in unmarked(contents) if ledger else ():
            if provenance := ledger.get(_digest(text)):
                self._restored[id(item)] = item, provenance
                if not isinstance(item, Document):
                    self.texts.setdefault(text, provenance)
                elif provenance != self.nothing:
                    # A compressor may have cut its text before it was saved.
                    self._request.retrieved([chunk(item)])
        self._restored.update({id(it): (it, _BY_STAMP) for it in self.unseen(contents.documents)})
        self.give(contents)

    def ledger(self, values: object) -> dict[str, Provenance]:
        """The provenance of all in `values` that cannot carry its own, by the text's digest."""
        ledger = {}
        for item, text in unmarked(Contents(values)):
            if isinstance(item, Document):
                provenance = self._of_document(item)
            elif isinstance(item, BaseMessage):
                provenance = self.origin(item)
            else:
                provenance = self.texts.get(text)
            if provenance and (text not in self.given or isinstance(item, Document)):
                ledger[_digest(text)] = provenance
        return ledger

    def is_in(self, contents: Contents) -> bool:
        """Whether any of these may have a provenance."""
        tracked = self.texts and contents.texts
        return bool(contents.conversations or tracked or (self._restored and contents.documents))

    def view(self, contents: Contents, *, anew: bool = False) -> View:
        """Judges all that has a provenance. What was fresh is judged again only `anew`."""
        self._screen_by_stamp(contents.documents)
        texts = {
            it: self.texts[it]
            for it in contents.texts
            if it in self.texts and it not in self.given and may_quote(it)
        }
        documents = [
            self._restored[id(it)] for it in contents.documents if id(it) in self._restored
        ]
        view = View()
        messages = [[self._to_judge(it) for _, it in each] for each in contents.conversations]
        origins = {*texts.values(), *(it for _, it in documents), *chain.from_iterable(messages)}
        origins -= {UNGATED, self.nothing} if anew else self._fresh
        if judged := sorted(filter(None, origins)):
            view.unfit = {judged[at] for at in self._request.judge_history(judged)}
            self._fresh = self._fresh.union(judged) - view.unfit
        for text, provenance in texts.items():
            if view.withholds(text, provenance):
                view.replacements.texts[text] = WITHHELD
        for document, provenance in documents:
            assert isinstance(document, Document)
            if view.withholds(document.page_content, provenance):
                view.replacements.in_lists[id(document)] = []
                view.replacements.elsewhere[id(document)] = notice = Document(WITHHELD)
                self.exempt([notice])
        for conversation, its in zip(contents.conversations, messages, strict=True):
            self._view_conversation(view, conversation, its)
        return view

    def age(self) -> None:
        """The release has changed under this request, so what has passed is history too."""
        self._fresh = {UNGATED, self.nothing}
        for it in filter(None, list(self._passed.values())):
            self._restored[id(it.item)] = it.item, self._request.provenance([it])

    def put_back(self, value: object) -> None:
        """Undoes withholding in what a node writes, so that the thread itself loses no message."""
        if not self._originals:
            return
        if isinstance(value, list):
            if any(id(it) in self._originals for it in value):
                value[:] = [
                    it for old in value for it in self._originals.get(id(old), (0, [old]))[1]
                ]
            inner: Iterable[object] = value
        else:
            inner = members(value).values()
        for it in inner:
            if not isinstance(it, BaseMessage | Document):
                self.put_back(it)

    def _screen_by_stamp(self, documents: list[Document]) -> None:
        """For documents that were saved with no provenance, as by `update_state`."""
        restored = self._restored
        loose = [it for it in documents if id(it) in restored and restored[id(it)][1] == _BY_STAMP]
        if loose:
            fresh = self._request.admit_fresh([chunk(it) for it in loose])
            restored.update({id(it): (it, UNKNOWN) for it in loose})
            restored.update(
                {id(it.item): (it.item, self._request.provenance([it])) for it in fresh}
            )

    def _to_judge(self, message: BaseMessage) -> Provenance | None:
        """None for one that is left to the model call's own check, as a prompt template's is."""
        origin = self.origin(message)
        if origin != UNKNOWN:
            return origin
        saved = PROVENANCE in message.response_metadata or message.text in self.texts
        return UNKNOWN if (saved or _is_answer(message)) and not self.is_built(message) else None

    def _view_conversation(
        self,
        view: View,
        conversation: list[tuple[object, BaseMessage]],
        origins: list[Provenance | None],
    ) -> None:
        answered = {it.tool_call_id for _, it in conversation if isinstance(it, ToolMessage)}
        turns = [it for _, it in conversation if not isinstance(it, ToolMessage)]
        for (found, message), origin in zip(conversation, origins, strict=True):
            calls = message.tool_calls if isinstance(message, AIMessage) else []
            unanswered = [it for it in calls if it["id"] not in answered]
            if unanswered and message is turns[-1]:
                # The tools are about to run, and need their arguments. No model is sent this yet.
                self._note_calls(message, origin or UNKNOWN)
                continue
            shown = [found]
            if origin and view.withholds(message.text, origin):
                shown = [self._stand_in(_withheld(message), found, [found])]
                view.replacements.elsewhere[id(found)] = shown[0]
            # A denial inside a tool leaves its call with no result, which providers refuse.
            for call in unanswered:
                result = ToolMessage(_UNANSWERED, tool_call_id=call["id"], status="error")
                shown.append(self._stand_in(result, found, []))
            if len(shown) > 1 or shown[0] is not found:
                view.replacements.in_lists[id(found)] = shown

    def _stand_in(self, message: BaseMessage, like: object, originals: list[object]) -> object:
        message.response_metadata = {PROVENANCE: self.nothing}
        stand_in: object = message
        if isinstance(like, dict):
            metadata = {"response_metadata": message.response_metadata}
            stand_in = {**convert_to_openai_messages(message), **metadata}
        elif isinstance(like, tuple | list):
            stand_in = (like[0], WITHHELD)
        self.given.add(WITHHELD)
        self._originals[id(stand_in)] = stand_in, originals
        return stand_in

    def _note_calls(self, message: BaseMessage, provenance: Provenance) -> None:
        if isinstance(message, AIMessage) and provenance not in (UNKNOWN, UNGATED):
            self.calls.update({it["id"]: provenance for it in message.tool_calls})

    def _of_document(self, document: Document) -> Provenance | None:
        if id(document) in self._restored:
            provenance = self._restored[id(document)][1]
            return None if provenance in (_BY_STAMP, UNKNOWN) else provenance
        if _key(document) in self._passed:
            return self._request.provenance(self.chunks([document]))
        return None


def may_quote(text: str) -> bool:
    return not _WORD.fullmatch(text)


def unmarked(contents: Contents) -> list[tuple[Any, str]]:
    """What a ledger has entries for, each with the text that names it there."""
    return [
        *((it, it) for it in contents.texts if may_quote(it)),
        *((it, "\0".join(map(str, _key(it)))) for it in contents.documents),
        *((it, it.text) for it in contents.messages if PROVENANCE not in it.response_metadata),
    ]


def carried_over(values: object, ledger: Mapping[str, Provenance]) -> dict[str, Provenance]:
    """The entries of `ledger` that `values` still needs."""
    digests = (_digest(text) for _, text in unmarked(Contents(values))) if ledger else ()
    return {it: ledger[it] for it in digests if it in ledger}


def _withheld(message: BaseMessage) -> BaseMessage:
    """It keeps its place in a pair of call and result, and nothing that could quote a page."""
    blank: dict[str, Any] = {"content": WITHHELD, "additional_kwargs": {}}
    if isinstance(message, AIMessage):
        calls: list[Any] = [
            {"name": it["name"], "id": it["id"], "args": {}} for it in message.tool_calls
        ]
        calls += [
            {"name": it["name"] or "", "id": it["id"], "args": {}}
            for it in message.invalid_tool_calls
            if it["id"]
        ]
        return AIMessage(WITHHELD, id=message.id, name=message.name, tool_calls=calls)
    if isinstance(message, ToolMessage):
        blank["artifact"] = [] if isinstance(message.artifact, list) else None
    return message.model_copy(update=blank)


def _is_answer(message: BaseMessage) -> bool:
    role = getattr(message, "role", message.type)
    return isinstance(message, AIMessage | ToolMessage) or role in ("assistant", "ai", "function")


def _key(document: Document) -> tuple[str, str]:
    return document.page_content, str(document.metadata.get(SOURCE_CONTENT_SHA256))


def _digest(text: str) -> str:
    return hashlib.sha256(to_bytes(text)).hexdigest()[:32]
