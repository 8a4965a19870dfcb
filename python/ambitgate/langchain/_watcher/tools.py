"""Checking what a tool returns."""

import json
from typing import Any
from uuid import UUID

from pydantic import ValidationError

from ..._request import PROVENANCE, UNKNOWN
from .. import _refusals
from .._contents import Contents
from .retrievers import Retrievers
from .scopes import Scope


class Tools(Retrievers):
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


def _printed(output: object) -> list[str]:
    """As an agent's own loop writes a tool's result into a message."""
    try:
        return [str(output), json.dumps(output, ensure_ascii=False)]
    except (TypeError, ValueError):
        return [str(output)]
