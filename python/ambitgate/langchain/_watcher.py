"""The callbacks of one request. Unlike a step or a middleware, nothing can be put around them."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Literal
from uuid import UUID

from langchain_core.callbacks import BaseCallbackHandler, BaseCallbackManager, Callbacks
from langchain_core.documents import Document
from langchain_core.messages import AIMessage, BaseMessage, HumanMessage, ToolMessage
from langchain_core.outputs import ChatGeneration, LLMResult
from pydantic import ValidationError

from .. import _native
from .._answers import Answers
from .._calls import to_bytes
from .._errors import Denied
from .._request import PROVENANCE, UNKNOWN, Chunk, Guard, Provenance, Request, merge
from .._screen import Screening
from . import _refusals
from ._contents import Contents, assign, members, text_parts
from ._history import UNGATED, History, View
from ._ingest import chunk, is_stamped

UNGATED_SOURCE = "ambitgate:ungated-source"
"""The tag of a tool or a retriever. It is not inherited, as a model's may be."""

# These hand on what the retrievers inside them find, and send it nowhere.
_MERGERS = {"EnsembleRetriever", "MergerRetriever", "MultiQueryRetriever", "RePhraseQueryRetriever"}
# LangChain's own middleware writes and sends nothing but the conversation and its own wording.
_OWN_NODES = (
    "HumanInTheLoopMiddleware.",
    "ModelCallLimitMiddleware.",
    "PIIMiddleware[",
    "SummarizationMiddleware.",
    "ToolCallLimitMiddleware",
)
_OWN_CALLS = ("summarization", "tool_selection")
_SENT = ("type", "role", "name", "content", "tool_calls", "tool_call_id", "additional_kwargs")
_encode = json.JSONEncoder(ensure_ascii=False, sort_keys=True, default=str).encode


@dataclass(eq=False)
class Scope:
    """The request, or a run of a graph's node, a tool or a retriever, with all the runs in it."""

    kind: Literal["request", "node", "tool", "retriever"]
    parent: "Scope | None" = None
    name: str = ""
    of_agent: bool = False
    ungated: bool = False
    vouched: bool = False
    """Whether a gated or a marked source was read in it."""
    chunks: list[Chunk] = field(default_factory=list)
    provenances: list[Provenance] = field(default_factory=list)
    answers: list[str] = field(default_factory=list)
    ran_tool: bool = False
    call_id: str | None = None
    input: Contents | None = None
    seen: dict[str, Provenance] = field(default_factory=dict)
    """The fresh history that it was handed, by its text."""
    unscreened: dict[str, Provenance] = field(default_factory=dict)
    """The stale history that it was handed, since it has not been seen to call a model."""
    withheld: int = 0
    repeat: Denied | None = None
    screens: bool = False
    screened: list[Chunk] | None = None

    def outwards(self) -> Iterator["Scope"]:
        scope: Scope | None = self
        while scope:
            yield scope
            scope = scope.parent

    def nearest(self, *kinds: str) -> "Scope":
        """The innermost scope of these kinds, or else the request."""
        return next(it for it in self.outwards() if it.kind in kinds or not it.parent)


def watchers(callbacks: Callbacks) -> list["Watcher"]:
    handlers = callbacks.handlers if isinstance(callbacks, BaseCallbackManager) else callbacks
    return [it for it in handlers or () if isinstance(it, Watcher)]


class Watcher(BaseCallbackHandler):
    """Gates documents where they appear, screens history, and checks each tool and model call."""

    raise_error = True

    def __init__(self, guard: Guard, request: Request, answers: Answers) -> None:
        self.guard = guard
        self.request = request
        self.history = History(request, answers)
        self.resumed = False
        self.has_ledger = False
        self.ran_node = False
        self._root = Scope("request")
        self._input: object = None
        self._scopes: dict[UUID | None, Scope] = {}
        self._opened: dict[UUID, Scope] = {}
        self._swaps: dict[UUID, list[tuple[object, Any, object, object]]] = {}
        self._history_runs: set[UUID] = set()
        self._model_calls: dict[UUID, Provenance] = {}
        self._streaming: set[UUID] = set()
        self._failed_calls: set[str | None] = set()
        self._model_nodes: set[str] = set()
        self._final: set[BaseException] = set()
        self._repeated: set[BaseException] = set()

    def begin(self, input: Any, *, screen: bool) -> Any:
        """Takes the request's input. With `screen`, returns it with its stale history withheld."""
        contents = Contents(input)
        self.history.give(contents)
        self._cover(contents.documents, self._root)
        if screen:
            input = self._screened(input, contents, self._root)
        self._input = input
        return input

    @property
    def repeatable(self) -> bool:
        """Whether nothing has run that may have had an effect."""
        return not (self._root.ran_tool or self.ran_node)

    def provenance(self, run_id: UUID | None = None) -> Provenance:
        """Of text that a step has made from anything within its reach."""
        return self._reach(self.scope(run_id).nearest("node"))

    def scope(self, run_id: UUID | None) -> Scope:
        return self._scopes.get(run_id, self._root)

    # Retrieval

    def on_retriever_start(self, serialized: Any, query: str, **run: Any) -> None:
        self._open("retriever", run)

    def screened(self, run_id: UUID, screening: Screening) -> None:
        scope = self.scope(run_id)
        scope.screened = screening.kept
        # After a reranker or a compressor, the texts are not those that were stored.
        self.request.note(replace(screening, kept=[]) if scope.vouched else screening)

    def on_retriever_end(self, documents: Sequence[Document], *, run_id: UUID, **_: Any) -> None:
        scope = self._opened.pop(run_id)
        outer = scope.parent or self._root
        if scope.ungated:
            return self._take_ungated(list(documents), scope)
        chunks = scope.screened or [chunk(it) for it in documents]
        if outer.kind == "retriever" and (outer.screens or outer.name in _MERGERS or not chunks):
            return self.request.retrieved([] if scope.vouched else chunks)
        if scope.vouched and chunks:
            # What it was handed has passed, and it may have cut that.
            return self._cover(list(documents), scope)
        if scope.screened and isinstance(documents, list):
            # The release may have changed since they were screened.
            chunks = self.request.admit_fresh(chunks)
            documents[:] = [it.item for it in chunks]
            if chunks:
                return self._passed(chunks, scope)
        self.retrieved(chunks, scope)

    def retrieved(self, chunks: list[Chunk], scope: Scope) -> None:
        """Gates all that one search has found."""
        if chunks or scope.nearest("tool") is self._root:
            self.request.admit(chunks)
        else:
            # An agent can go on from a search that finds nothing.
            self.request.admit_fresh(chunks)
        self._passed(chunks, scope)

    def _cover(self, documents: list[Document], scope: Scope) -> None:
        if not documents:
            return
        if self.history.unseen(documents):
            new = self.history.chunks(documents) + list(map(chunk, self.history.unseen(documents)))
            self.request.cover(new)
            self._passed(new, scope)
        elif not scope.vouched and (chunks := self.history.chunks(documents)):
            self._passed(chunks, scope)

    def _passed(self, chunks: list[Chunk], scope: Scope) -> None:
        self.history.passed(chunks)
        for it in scope.outwards():
            if it.parent or chunks:
                it.vouched = True
            if it.parent:
                it.chunks += chunks

    def _take_ungated(self, documents: list[Document], scope: Scope) -> None:
        self.history.exempt(it for it in documents if not is_stamped(it))
        self._cover(documents, scope)
        outer = scope.parent or self._root
        if scope.kind == "retriever":
            for it in outer.outwards():
                it.vouched = True
        elif outer.kind == "node":
            outer.vouched = True

    # Steps and nodes

    def on_chain_start(self, serialized: Any, inputs: Any, **run: Any) -> None:
        run_id, name = run["run_id"], run.get("name")
        is_node = any(it.startswith("graph:step:") for it in run.get("tags") or ())
        if is_node and name != "__start__":
            return self._start_node(self._open("node", run), inputs, run)
        scope = self._scopes[run_id] = self.scope(run.get("parent_run_id"))
        if name == "load_history":
            self._history_runs.add(run_id)
        if inputs is self._input or is_node:
            return
        contents = self._look_at(inputs, scope)
        self._swap(run_id, inputs, self._screened(inputs, contents, scope.nearest("node")))

    def _start_node(self, node: Scope, state: object, run: dict[str, Any]) -> None:
        self.ran_node = True
        history, contents = self.history, Contents(state)
        if not self.has_ledger and "thread_id" in run["metadata"]:
            known = (history.given, history.built, history.texts)
            if any(" " in text and not any(text in it for it in known) for text in contents.texts):
                self.request.refuse(_refusals.unguarded_checkpoints())
        # What no step of this request has made is from a checkpoint.
        history.give(contents)
        if documents := history.unseen(contents.documents):
            history.carry(documents)
        view = history.view(contents)
        node.input = contents
        self._see(node, view)
        node.chunks += history.chunks(contents.documents)
        node.vouched = any(id(it) not in view.replacements.in_lists for it in contents.documents)
        if node.vouched or (self.resumed and (view.fresh or view.stale)):
            self._root.vouched = True
        if self.resumed and not node.of_agent and node.name not in self._model_nodes:
            # It may act on what a person has approved, as by sending a draft, so it gets that.
            node.unscreened = view.stale
            return
        self._swap(run["run_id"], state, view.replacements.apply(state))

    def on_chain_end(self, outputs: Any, *, run_id: UUID, **run: Any) -> None:
        self._unswap(run_id)
        if node := self._opened.pop(run_id, None):
            try:
                return self._end_node(node, outputs)
            except Denied as denied:
                self._failed(node, denied)
                raise
        scope = self.scope(run_id)
        if run_id in self._history_runs and isinstance(outputs, list):
            contents = Contents(outputs)
            self.history.give(contents)
            outputs[:] = self._screened(outputs, contents, scope.nearest("node"))
        # A step that streams learns its input only at its end.
        self._look_at([run.get("inputs"), outputs], scope)

    def _end_node(self, node: Scope, outputs: object) -> None:
        if node.repeat:
            raise node.repeat
        # A handler of errors may have turned a denial into a message, which must not be saved.
        self.request.raise_failure()
        history, before = self.history, node.input or Contents(None)
        history.put_back(outputs)
        contents = Contents(outputs)
        self._cover(contents.documents, node)
        for text in set(contents.texts).difference(before.texts):
            if text not in history.texts and not self._vouches_for(node, None):
                history.build([text])
            history.note(text, self._reach(node, text))
        old = {id(found) for conversation in before.conversations for found, _ in conversation}
        for conversation in contents.conversations:
            for found, message in conversation:
                unmarked = PROVENANCE not in message.response_metadata
                if unmarked and id(found) not in old and message.type != "remove":
                    self._mark_new(message, node, before)

    def _mark_new(self, message: BaseMessage, node: Scope, before: Contents) -> None:
        history = self.history
        if node.name.startswith(_OWN_NODES) and message.id:
            for edited in (it for it in before.messages if it.id == message.id):
                if origin := history.origin(edited):
                    return history.mark(message, origin)
                history.built.difference_update(text_parts(message))
                return history.given.update(text_parts(message))
        if isinstance(message, ToolMessage) and message.tool_call_id in self._failed_calls:
            history.built.difference_update(text_parts(message))
            return history.mark(message, UNKNOWN)
        origin = history.origin(message)
        if origin is None:
            return None
        if origin != UNKNOWN and message.text not in node.unscreened:
            return history.mark(message, origin)
        if not self._vouches_for(node, message):
            history.build(text_parts(message))
            return history.mark(message, UNKNOWN)
        if isinstance(message, ToolMessage) and node.chunks:
            return history.mark(message, self._made_in(node))
        return history.mark(message, self._reach(node, message.text))

    def _vouches_for(self, node: Scope, message: BaseMessage | None) -> bool:
        if node.vouched or node.name.startswith(_OWN_NODES):
            return True
        if isinstance(message, ToolMessage):
            # The result of a call that was never run, or of a call for structured output.
            return message.status == "error" or (node.of_agent and bool(node.answers))
        if message and any(it and it in message.text for it in node.answers):
            return True
        return self._root.vouched and not node.of_agent

    def on_chain_error(self, error: BaseException, *, run_id: UUID, **_: Any) -> None:
        self._unswap(run_id)
        if node := self._opened.pop(run_id, None):
            self._failed(node, error)

    def _failed(self, node: Scope, error: BaseException) -> None:
        if node.ran_tool:
            self._final.add(error)

    def may_repeat(self, error: Exception) -> bool:
        """Whether the node that raised this is to run again, with its state screened afresh."""
        if not isinstance(error, Denied) or error in self._final:
            return False
        if error.code == _refusals.STALE_STATE or error in self._repeated:
            return True
        if not self.request.retry():
            return False
        self._repeated.add(error)
        self.history.age()
        return True

    def _look_at(self, value: object, scope: Scope) -> Contents:
        contents = Contents(value)
        self._cover(contents.documents, scope)
        self.history.build(contents.texts)
        for message in contents.messages:
            if message.type in ("human", "system") and PROVENANCE not in message.response_metadata:
                self.history.build(text_parts(message))
        return contents

    def _screened(self, value: object, contents: Contents, scope: Scope) -> Any:
        view = self.history.view(contents)
        self._see(scope, view)
        return view.replacements.apply(value) if view.replacements else value

    def _see(self, scope: Scope, view: View) -> None:
        scope.seen.update(view.fresh)
        scope.withheld = max(scope.withheld, view.withheld)

    def _swap(self, run_id: UUID, value: object, screened: object) -> None:
        """Callbacks cannot return a step's input, so its members change while the step runs."""
        if screened is value or isinstance(value, BaseMessage | Document):
            return
        old = members(value)
        swaps = [(value, k, old[k], it) for k, it in members(screened).items() if it is not old[k]]
        self._swaps[run_id] = swaps
        for holder, name, _, new in swaps:
            assign(holder, name, new)

    def _unswap(self, run_id: UUID) -> None:
        for holder, name, old, new in self._swaps.pop(run_id, ()):
            # A node that returns its state has written this very list.
            self.history.put_back(new)
            if members(holder).get(name) is new:
                assign(holder, name, old)

    # Tools

    def on_tool_start(self, serialized: Any, input_str: str, **run: Any) -> None:
        self.request.raise_failure()
        tool = self._open("tool", run)
        tool.name, tool.call_id = serialized["name"], run.get("tool_call_id")
        for it in tool.outwards():
            it.ran_tool = True
        # The tool may hand its arguments to an agent of its own.
        if provenance := self.history.calls.get(tool.call_id):
            for text in Contents(run.get("inputs") or input_str).texts:
                if text not in self.history.given:
                    self.history.texts.setdefault(text, provenance)

    def on_tool_end(self, output: Any, *, run_id: UUID, **_: Any) -> None:
        self.request.raise_failure()
        tool, history = self._opened.pop(run_id), self.history
        contents = Contents(output)
        messages = [it for it in contents.messages if PROVENANCE not in it.response_metadata]
        artifacts = Contents([getattr(it, "artifact", None) for it in messages])
        documents = contents.documents + artifacts.documents
        texts = contents.texts + [it.text for it in messages]
        if tool.ungated:
            self._take_ungated(documents, tool)
            # Its result may repeat its arguments, which may quote a page.
            tool.provenances.append(history.calls.get(tool.call_id) or self.provenance(run_id))
        else:
            self._cover(documents, tool)
            tool.chunks += history.chunks(documents)
            if not tool.vouched and getattr(output, "status", None) == "error":
                return history.mark(output, UNKNOWN)
            self._check_output(tool, texts)
        provenance = self._made_in(tool)
        for it in tool.outwards():
            it.provenances.append(provenance)
        for message in messages:
            history.mark(message, provenance)
        for text in contents.texts if messages else {*contents.texts, *_printed(output)}:
            history.built.discard(text)
            history.note(text, provenance)

    def _check_output(self, tool: Scope, texts: list[str]) -> None:
        if not tool.vouched:
            if any(it.strip() and it not in tool.answers for it in texts):
                self.request.refuse(_refusals.tool_output(tool.name))
        # For an agent, what a tool returns is printed before any callback sees it.
        elif _refusals.prints_other_documents("\n".join(texts), self.request.texts):
            self.request.refuse(_refusals.tool_output(tool.name))

    def on_tool_error(self, error: BaseException, *, run_id: UUID, **_: Any) -> None:
        tool = self._opened.pop(run_id)
        if not (tool.ungated or tool.vouched or isinstance(error, ValidationError)):
            self._failed_calls.add(tool.call_id)

    # Models

    def on_llm_start(self, serialized: Any, prompts: list[str], **run: Any) -> None:
        for prompt in prompts:
            self._before_call(prompt, [HumanMessage.model_construct(content=prompt)], run)

    def on_chat_model_start(
        self, serialized: Any, messages: list[list[BaseMessage]], **run: Any
    ) -> None:
        for conversation in messages:
            sent = [{k: v for k in _SENT if (v := vars(it).get(k))} for it in conversation]
            self._before_call(_encode(sent), conversation, run)

    def _before_call(self, context: str, messages: list[BaseMessage], run: dict[str, Any]) -> None:
        history = self.history
        scope = self._scopes[run["run_id"]] = self.scope(run.get("parent_run_id"))
        node = scope.nearest("node")
        if node.unscreened:
            self._model_nodes.add(node.name)
            node.repeat = _refusals.stale_state(node.name)
            raise node.repeat
        origins = [history.origin(it) for it in messages]
        unknown = [it for it, origin in zip(messages, origins, strict=True) if origin == UNKNOWN]
        ungated = UNGATED in (run.get("tags") or ()) or scope.nearest("tool").ungated
        self._check_prompt(unknown, node, run, ungated=ungated)

        plain = "\n".join(part for it in messages for part in text_parts(it))
        sent = [it for it in origins if it and it not in (UNKNOWN, UNGATED)]
        composed = bool(unknown) or UNGATED in origins
        if composed:
            sent += [provenance for text, provenance in node.seen.items() if text and text in plain]
        provenance = self.request.before_model_call(
            context,
            needs_pass=False,
            ungated=ungated,
            history=sent,
            withheld=node.withheld,
            plain=plain,
        )
        if composed:
            # A step may have reworded what it was handed.
            provenance = merge([provenance, self._reach(node)])
        for message in filter(history.is_built, unknown) if node.parent else ():
            history.mark(message, provenance)
        self._model_calls[run["run_id"]] = provenance
        self._streaming.add(run["run_id"])

    def _check_prompt(
        self, unknown: list[BaseMessage], node: Scope, run: dict[str, Any], *, ungated: bool
    ) -> None:
        """Text of unknown origin is taken for a prompt around chunks, so some must have passed."""
        for message in unknown:
            if isinstance(message, ToolMessage) and self.history.is_built(message):
                self.request.refuse(_refusals.tool_output(message.name))
        if ungated or (run.get("metadata") or {}).get("lc_source") in _OWN_CALLS:
            return
        if node.parent and all(getattr(it, "status", None) == "error" for it in unknown):
            return
        # An agent's prompt is built anew for each call, so another step's PASS says nothing of it.
        if not (node if node.of_agent else self._root).vouched:
            self.request.refuse(_refusals.prompt(of_agent=node.of_agent))

    def vouch_for_edit(self, before: list[BaseMessage], after: list[BaseMessage]) -> None:
        """A marked middleware has changed a prompt. It cannot vouch for what it was handed."""
        history = self.history
        if all(history.origin(it) != UNKNOWN for it in before):
            for message in (it for it in after if history.origin(it) == UNKNOWN):
                history.built.difference_update(text_parts(message))
                history.texts["".join(text_parts(message))] = UNGATED

    def on_llm_new_token(self, token: Any, *, run_id: UUID, **run: Any) -> None:
        message = getattr(run.get("chunk"), "message", None)
        # Only one chunk is marked, because adding chunks joins their metadata's strings.
        if message is not None and run_id in self._streaming:
            self._streaming.discard(run_id)
            mark = {PROVENANCE: self._model_calls[run_id]}
            message.response_metadata = {**message.response_metadata, **mark}

    def on_llm_end(self, response: LLMResult, *, run_id: UUID, **_: Any) -> None:
        provenance = self._model_calls.pop(run_id)
        for generation in (it for each in response.generations for it in each):
            is_chat = isinstance(generation, ChatGeneration)
            message = generation.message if is_chat else AIMessage(generation.text)  # type: ignore[attr-defined]
            self.history.mark(message, provenance)
            for it in self.scope(run_id).outwards():
                it.answers.append(message.text)
                it.provenances.append(provenance)

    # Scopes

    def _open(self, kind: Literal["node", "tool", "retriever"], run: dict[str, Any]) -> Scope:
        scope = Scope(kind, self.scope(run.get("parent_run_id")), run.get("name") or "")
        scope.ungated = UNGATED_SOURCE in (run.get("tags") or ())
        integration = (run.get("metadata") or {}).get("ls_integration")
        scope.of_agent = integration == "langchain_create_agent"
        self._scopes[run["run_id"]] = self._opened[run["run_id"]] = scope
        return scope

    def _made_in(self, scope: Scope) -> Provenance:
        return merge([self.request.provenance(scope.chunks), *scope.provenances])

    def _reach(self, node: Scope, text: str = "") -> Provenance:
        provenances = [self.request.provenance(), self._made_in(node), *node.seen.values()]
        if text and node.unscreened:
            stale = list(node.unscreened)
            quoted = _native.chunks_in(to_bytes(text), [to_bytes(it) for it in stale])
            provenances += [node.unscreened[stale[at]] for at in quoted]
        return merge(provenances)


def _printed(output: object) -> list[str]:
    """As an agent's own loop writes a tool's result into a message."""
    try:
        return [str(output), json.dumps(output, ensure_ascii=False)]
    except (TypeError, ValueError):
        return [str(output)]
