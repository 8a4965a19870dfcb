"""Checking and recording each model call, and marking its answer."""

import json
from typing import Any
from uuid import UUID

from langchain_core.messages import AIMessage, BaseMessage, HumanMessage, ToolMessage
from langchain_core.outputs import ChatGeneration, LLMResult

from ..._answers import Answers
from ..._request import PROVENANCE, UNKNOWN, Guard, Provenance, Request, merge
from .. import _refusals
from .._contents import text_parts
from .._history import UNGATED
from .scopes import Scope, Scopes

# These calls of LangChain's own middleware are sent only the conversation.
_OWN_CALLS = ("summarization", "tool_selection")
_SENT = ("type", "role", "name", "content", "tool_calls", "tool_call_id", "additional_kwargs")
_encode = json.JSONEncoder(ensure_ascii=False, sort_keys=True, default=str).encode


class Models(Scopes):
    def __init__(self, guard: Guard, request: Request, answers: Answers) -> None:
        super().__init__(guard, request, answers)
        self._model_calls: dict[UUID, Provenance] = {}
        self._streaming: set[UUID] = set()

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
        # A step may have reworded what it was handed.
        if composed and (reach := self._reach(node)) != provenance:
            provenance = merge([provenance, reach])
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
            self.history.answered(message, provenance)
            for it in self.scope(run_id).outwards():
                it.answers.append(message.text)
                it.provenances.append(provenance)
