"""One call into a guarded part: a query, a chat's message, an agent's step or a tool's call.

Parts call each other, so turns nest. Those of one guard share a request.
"""

import threading
from collections.abc import Awaitable, Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from typing import TypeVar, cast

from llama_index.core.schema import NodeWithScore

from .._calls import threaded
from .._errors import Denied
from .._gate import Admitted
from .._request import Chunk, Guard, Provenance, Request, merge
from ._nodes import chunks_of

T = TypeVar("T")

current: ContextVar["Turn | None"] = ContextVar("ambitgate_turn", default=None)


class SharedRequest:
    """A request that closes when its last holder lets go, which may be a stream."""

    def __init__(self, guard: Guard, outer: "SharedRequest | None") -> None:
        self.guard, self.request, self.outer = guard, Request(guard), outer
        self._holders = 0
        self._lock = threading.Lock()

    def serves(self, guard: Guard) -> bool:
        """Whether `guard` asks for nothing that this request does not do."""
        ours = self.guard
        hooks = (
            (getattr(guard, it), getattr(ours, it)) for it in ("check", "lease", "on_assembly")
        )
        return all(it in (None, own) for it, own in hooks) and set(guard.gates) <= set(ours.gates)

    def admit(self, chunks: list[Chunk]) -> Admitted:
        """With nested guards, each one's gates and check have their say."""
        admitted = self.request.admit(chunks)
        if self.outer:
            self.outer.admit(chunks)
        return admitted

    def hold(self) -> None:
        with self._lock:
            self._holders += 1

    def release(self) -> None:
        with self._lock:
            self._holders -= 1
            if self._holders:
                return
        self.request.close()
        if self.outer:
            # The outer request fails too, whatever stands between them.
            with suppress(Exception):
                try:
                    self.request.raise_failure()
                except Exception as failure:
                    self.outer.request.refuse(cast(Denied, failure))

    async def arelease(self) -> None:
        # Only the last holder may have something to record.
        with self._lock:
            if self._holders > 1:
                self._holders -= 1
                return
        await threaded(self.release)()


class Turn:
    """A stage continues its parent's retrieval, so what has passed there is not gated again."""

    def __init__(self, shared: SharedRequest, parent: "Turn | None", is_stage: bool) -> None:
        self.shared, self.request, self.parent = shared, shared.request, parent
        self.history: list[Provenance] = list(parent.history) if parent else []
        """What its model calls may quote besides its own chunks."""
        self.withheld = 0
        self.is_in_tool: bool = parent.is_in_tool if parent else False
        self.has_searched = False
        """Whether the gate has judged a retrieval of it, which may have been empty."""
        self.found: list[Chunk] = []
        """The chunks that its result is made from."""
        self.answers: list[Provenance] = []
        """What the answers of its model calls rest on."""
        self._passed: dict[str, Admitted] = {}
        self._has_ended = False
        if parent and is_stage and parent.shared is shared:
            self._passed, self.withheld = parent._passed, parent.withheld

    def admit(self, nodes: Sequence[NodeWithScore]) -> Admitted | None:
        """Gates the nodes, unless they have all passed earlier in this retrieval."""
        self.has_searched = True
        if not nodes and self.is_in_tool:
            # An agent can go on from a search that finds nothing.
            self.request.admit_fresh([])
            return None
        chunks = chunks_of(nodes)
        rows = [chunk.row for chunk in chunks]
        if rows and all(row in self._passed for row in rows):
            self.request.cover(chunks)
        else:
            self._passed.update(dict.fromkeys(rows, self.shared.admit(chunks)))
        self.found += chunks
        return self._passed[rows[0]]

    def judge(self, history: Sequence[object]) -> set[int]:
        """The positions to withhold. The others are a part of each later model call."""
        stale = self.request.judge_history(history)
        self.history += [
            it for at, it in enumerate(history) if isinstance(it, str) and at not in stale
        ]
        self.withheld += len(stale)
        return stale

    def record(self, context: str, plain: str | None = None, *, ungated: bool = False) -> None:
        """Records a model call, or raises, and then it must not be made."""
        answer = self.request.before_model_call(
            context,
            needs_pass=False,
            ungated=ungated,
            history=self.history,
            withheld=self.withheld,
            plain=plain,
        )
        # A stream may call its model when its turn has ended.
        turn: Turn | None = self
        while turn:
            turn.answers.append(answer)
            turn = turn.parent if turn._has_ended else None

    def provenance(self) -> Provenance:
        """Of its result. An answer rests on the history already, with one chunk for each page."""
        pages = {chunk.page: chunk for chunk in self.found}
        return merge([*(self.answers or self.history), self.request.provenance(pages.values())])

    @contextmanager
    def entered(self) -> Iterator[None]:
        token = current.set(self)
        try:
            yield
            # The framework or a tool may have swallowed a refusal.
            self.request.raise_failure()
        finally:
            current.reset(token)

    def end(self) -> None:
        """Its result is now a part of its parent's."""
        self._has_ended = True
        if self.parent:
            self.parent.has_searched |= self.has_searched
            self.parent.found += self.found
            self.parent.answers += self.answers


def begin(guard: Guard) -> tuple[SharedRequest, Turn | None]:
    """The request for a call into a part that has this guard, held, and the turn that calls."""
    parent = current.get()
    outer = parent.shared if parent else None
    shared = outer if outer and outer.serves(guard) else SharedRequest(guard, outer)
    shared.hold()
    return shared, parent


def within(
    guard: Guard, step: Callable[[Turn], T], *, repeatable: bool = False, is_stage: bool = False
) -> T:
    """Runs `step` in a new turn. A repeatable one runs again if a new release overtakes it."""
    shared, parent = begin(guard)
    try:
        while True:
            turn = Turn(shared, parent, is_stage)
            try:
                with turn.entered():
                    result = step(turn)
            except Denied:
                if repeatable and shared.request.retry():
                    continue
                raise
            turn.end()
            return result
    finally:
        shared.release()


async def awithin(
    guard: Guard,
    step: Callable[[Turn], Awaitable[T]],
    *,
    repeatable: bool = False,
    is_stage: bool = False,
) -> T:
    shared, parent = begin(guard)
    try:
        while True:
            turn = Turn(shared, parent, is_stage)
            try:
                with turn.entered():
                    result = await step(turn)
            except Denied:
                if repeatable and shared.request.retry():
                    continue
                raise
            turn.end()
            return result
    finally:
        await shared.arelease()
