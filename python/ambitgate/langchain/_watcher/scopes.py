"""The runs of one request, and what has been read in each."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, Literal
from uuid import UUID

from langchain_core.callbacks import BaseCallbackHandler

from ... import _native
from ..._answers import Answers
from ..._calls import to_bytes
from ..._errors import Denied
from ..._request import Chunk, Guard, Provenance, Request, merge
from .._contents import Contents
from .._history import History

UNGATED_SOURCE = "ambitgate:ungated-source"
"""The tag of a tool or a retriever. It is not inherited, as a model's may be."""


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

    def nearest(self, kind: str) -> "Scope":
        """The innermost scope of this kind, or else the request."""
        return self.parent.nearest(kind) if self.parent and self.kind != kind else self


class Scopes(BaseCallbackHandler):
    raise_error = True

    def __init__(self, guard: Guard, request: Request, answers: Answers) -> None:
        self.guard = guard
        self.request = request
        self.history = History(request, answers)
        self._root = Scope("request")
        self._scopes: dict[UUID | None, Scope] = {}
        self._opened: dict[UUID, Scope] = {}
        self._failed_calls: set[str | None] = set()
        """The tool calls whose error messages are withheld."""
        self._model_nodes: set[str] = set()
        """The nodes of a resumed run that have been seen to call a model."""

    def provenance(self, run_id: UUID | None = None) -> Provenance:
        """Of text that a step has made from anything within its reach."""
        return self._reach(self.scope(run_id).nearest("node"))

    def scope(self, run_id: UUID | None) -> Scope:
        return self._scopes.get(run_id, self._root)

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
        provenances = [self.request.provenance(), *node.provenances, *node.seen.values()]
        if node.chunks:
            provenances.append(self.request.provenance(node.chunks))
        if text and node.unscreened:
            stale = list(node.unscreened)
            quoted = _native.chunks_in(to_bytes(text), [to_bytes(it) for it in stale])
            provenances += [node.unscreened[stale[at]] for at in quoted]
        return merge(provenances) if provenances[1:] else provenances[0]
