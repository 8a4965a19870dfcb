"""Screening what a step or a node is handed, and marking what a node writes."""

from typing import Any
from uuid import UUID

from langchain_core.documents import Document
from langchain_core.messages import BaseMessage, ToolMessage

from ..._answers import Answers
from ..._errors import Denied
from ..._request import PROVENANCE, UNKNOWN, Guard, Request
from .. import _refusals
from .._contents import Contents, assign, members, text_parts
from .._history import View, may_quote
from .retrievers import Retrievers
from .scopes import Scope

# LangChain's own middleware writes nothing but the conversation and its own wording.
_OWN_NODES = (
    "HumanInTheLoopMiddleware.",
    "ModelCallLimitMiddleware.",
    "PIIMiddleware[",
    "SummarizationMiddleware.",
    "ToolCallLimitMiddleware",
)


class Steps(Retrievers):
    def __init__(self, guard: Guard, request: Request, answers: Answers) -> None:
        super().__init__(guard, request, answers)
        self.resumed = False
        self.has_ledger = False
        self._ran_node = False
        self._input: object = None
        self._swaps: dict[UUID, list[tuple[object, Any, object, object]]] = {}
        self._history_runs: set[UUID] = set()
        self._final: set[BaseException] = set()
        """The errors of nodes that ran a tool, and so must not run again."""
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
        return not (self._root.ran_tool or self._ran_node)

    def on_chain_start(self, serialized: Any, inputs: Any, **run: Any) -> None:
        run_id, name = run["run_id"], run.get("name")
        is_node = "graph:step:" in "".join(run.get("tags") or ())
        if is_node and name != "__start__":
            return self._start_node(self._open("node", run), inputs, run)
        scope = self._scopes[run_id] = self.scope(run.get("parent_run_id"))
        if name == "load_history":
            self._history_runs.add(run_id)
        if inputs is self._input or is_node:
            return
        contents = self._look_at(inputs, scope)
        self._swap(
            run_id,
            inputs,
            self._screened(inputs, contents, scope.nearest("node"), replaceable=False),
        )

    def _start_node(self, node: Scope, state: object, run: dict[str, Any]) -> None:
        self._ran_node = True
        history, contents = self.history, Contents(state)
        if not self.has_ledger and "thread_id" in run["metadata"]:
            known = (history.given, history.built, history.texts)
            if any(" " in text and not any(text in it for it in known) for text in contents.texts):
                self.request.refuse(_refusals.unguarded_checkpoints())
        # What no step of this request has made is from a checkpoint, perhaps from a part not seen.
        history.restore(contents, {})
        view = history.view(contents, anew=True)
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
        if node := self._opened.pop(run_id, None):
            try:
                return self._end_node(node, outputs)
            except Denied as denied:
                self._failed(node, denied)
                raise
            finally:
                self._unswap(run_id)
        self._unswap(run_id)
        scope = self.scope(run_id)
        if run_id in self._history_runs and isinstance(outputs, list):
            contents = Contents(outputs)
            self.history.give(contents)
            outputs[:] = self._screened(outputs, contents, scope.nearest("node"))
        # A step that streams learns its input only at its end.
        if "inputs" in run:
            self._look_at(run["inputs"], scope)
        self._look_at(outputs, scope)

    def _end_node(self, node: Scope, outputs: object) -> None:
        if node.repeat:
            raise node.repeat
        # A handler of errors may have turned a denial into a message, which must not be saved.
        self.request.raise_failure()
        history, before = self.history, node.input or Contents(None)
        history.put_back(outputs)
        contents = Contents(outputs)
        self._cover(contents.documents, node)
        if new := set(contents.texts).difference(before.texts):
            if not self._vouches_for(node, None):
                history.build(new)
            reach = self._reach(node)
            for text in filter(may_quote, new):
                history.note(text, self._reach(node, text) if node.unscreened else reach)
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
        if contents.texts:
            self.history.build(contents.texts)
        for message in contents.messages:
            if message.type in ("human", "system") and PROVENANCE not in message.response_metadata:
                self.history.build(text_parts(message))
        return contents

    def _screened(
        self, value: object, contents: Contents, scope: Scope, *, replaceable: bool = True
    ) -> Any:
        if not self.history.is_in(contents):
            return value
        view = self.history.view(contents)
        self._see(scope, view)
        if not (replaceable or members(value)):
            # The step gets it as it is, so a model call that quotes it is refused.
            scope.seen.update(view.stale)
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
            if members(holder).get(name) is new:
                assign(holder, name, old)
