"""A guard's gates, and one request's calls to them."""

import inspect
import logging
import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, TypeAlias

from ._errors import Error, not_passed
from ._gate import Admitted, Gate
from ._lease import Lease
from ._native import Chunk
from ._routing import Router
from ._screen import Screening

Gates: TypeAlias = Gate | Sequence[Gate] | Mapping[str, Gate]
OnAssembly: TypeAlias = Callable[[dict[str, Any], str], object]

_log = logging.getLogger("ambitgate")


@dataclass
class Guard:
    """What all the requests of one guarded pipeline share."""

    gate: Gates
    check: Callable[[Sequence[Any], Admitted], object] | None
    lease: Lease | None
    on_assembly: OnAssembly | None
    gates: list[Gate] = field(init=False)
    router: Router = field(init=False)

    def __post_init__(self) -> None:
        if any(map(inspect.iscoroutinefunction, (self.check, self.on_assembly))):
            raise TypeError("hooks are plain functions; asynchronous calls run them in a thread")
        given = self.gate if isinstance(self.gate, Iterable) else [self.gate]
        self.gates = list(given.values() if isinstance(given, Mapping) else given)
        if wrong := [type(it).__name__ for it in self.gates if not isinstance(it, Gate)]:
            raise TypeError(f"`guard` takes the `ambitgate.Gate` itself, not {wrong[0]}")
        if isinstance(given, Mapping):
            self.router = Router({name: gate.release for name, gate in given.items()})
        else:
            self.router = Router([gate.release for gate in self.gates])


class Decisions:
    """One request's calls to its gates, and what is still to be recorded when it ends."""

    def __init__(self, guard: Guard, request_id: str) -> None:
        self._guard = guard
        self.request_id = request_id
        self.lease_id = guard.lease.id if guard.lease else None
        self.passes: list[Admitted] = []
        self._routes: dict[str, int] = {}
        self._left_out: dict[str, Chunk] = {}

    def note(self, screening: Screening) -> None:
        self._left_out.update({chunk.row: chunk for chunk in screening.left_out})
        releases = self._guard.router.releases
        for row, release in screening.releases.items():
            if release in releases:
                self._routes[row] = releases.index(release)

    def route(self, chunks: Sequence[Chunk]) -> list[int]:
        if len(self._guard.gates) == 1:
            return [0] * len(chunks)
        new = [chunk for chunk in chunks if chunk.row not in self._routes]
        self._routes.update(zip((it.row for it in new), self._guard.router.route(new), strict=True))
        return [self._routes[chunk.row] for chunk in chunks]

    def decide(
        self, chunks: list[Chunk], screen: Literal["retrieval", "history"] | None
    ) -> Iterator[tuple[Admitted, list[Chunk]]]:
        """Each gate's PASS, with the chunks that it admitted. Raises at the first refusal."""
        left_out = [] if screen == "history" else list(self._left_out.values())
        shares: dict[int, tuple[list[Chunk], list[Chunk]]] = {}
        for part, all_of_them in enumerate((chunks, left_out)):
            for chunk, route in zip(all_of_them, self.route(all_of_them), strict=True):
                shares.setdefault(route, ([], []))[part].append(chunk)
        # An empty retrieval is recorded too.
        waiting = list(shares.items()) or [(0, ([], []))]
        for route, (own, screened) in waiting:
            connection = self._guard.gates[route]._connection
            own = with_distinct_ids(own) if screen == "history" else own
            decision = connection.decide_chunks(
                self.request_id, own, screened, screen, self.lease_id
            )
            for chunk in screened:
                del self._left_out[chunk.row]
            if decision["status"] == "PASS":
                self.passes.append(admitted := Admitted(connection, decision))
                ids = set(admitted.chunk_ids)
                yield admitted, [chunk for chunk in own if chunk.id in ids] if screen else own
                continue
            # An empty share is no refusal, unless the whole retrieval was empty and not screened.
            may_be_empty = screen or chunks or route != waiting[-1][0]
            if decision.get("code") != "no_candidates" or not may_be_empty:
                raise not_passed(decision)

    def close(self, pid: int) -> None:
        if pid != os.getpid():
            return
        for admitted in self.passes:
            try:
                admitted.__exit__(None)
            except Error as error:
                # Nothing was sent. A replay reports the PASS as incomplete.
                _log.warning("cannot record that %s went unused: %s", admitted.evidence_id, error)
        try:
            if self._left_out:
                list(self.decide([], "retrieval"))
        except Error as error:
            _log.warning("cannot record what was screened out: %s", error)


def with_distinct_ids(chunks: list[Chunk]) -> list[Chunk]:
    """A conversation may hold two versions of a page, whose chunks have the same ids."""
    named: dict[str, Chunk] = {}
    for at, chunk in enumerate(chunks):
        while chunk.id in named:
            chunk = chunk.renamed(f"{chunk.id}@{at}")
        named[chunk.id] = chunk
    return list(named.values())
