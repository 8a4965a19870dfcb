"""One request through a framework: its decisions, and each model call that rests on them."""

import hashlib
import os
import threading
import uuid
import weakref
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, Literal

from ._calls import to_bytes
from ._decisions import Decisions, Gates, Guard, OnAssembly, with_distinct_ids
from ._errors import Denied
from ._gate import Admitted, record
from ._ledger import Ledger
from ._native import Chunk
from ._provenance import PROVENANCE, UNKNOWN, Provenance, merge, of_rows, rows_of
from ._screen import Screening

__all__ = [
    "PROVENANCE",
    "UNKNOWN",
    "Chunk",
    "Gates",
    "Guard",
    "OnAssembly",
    "Provenance",
    "Request",
    "merge",
    "no_pass",
]

MAX_RETRIES = 5


class Request:
    """Lets a model call through only on a PASS, and none at all after a refusal."""

    def __init__(self, guard: Guard, request_id: str | None = None) -> None:
        self._guard = guard
        self._lock = threading.RLock()
        self._decisions = Decisions(guard, request_id or uuid.uuid4().hex)
        self._ledger = Ledger()
        self._failure: Exception | None = None
        self._retrieval: Admitted | None = None
        """The latest PASS that was not for history."""
        self._screened_ids: set[str] = set()
        self._withheld: set[str] = set()
        self._screens = False
        self._retries = 0
        # A stream that nobody reads never gets to `close`.
        self.close = weakref.finalize(self, self._decisions.close, os.getpid())

    def note(self, screening: Screening) -> None:
        """Has the next decision record what was left out."""
        with self._lock:
            self._screens = True
            self._screened_ids.update(chunk.id for chunk in screening.kept)
            self._decisions.note(screening)
            self._ledger.add_stored(screening.kept)

    def retrieved(self, chunks: Iterable[Chunk]) -> None:
        """Notes chunks as they came from a store, before a step that may edit their text."""
        with self._lock:
            self._ledger.add_stored(chunks)

    def admit(self, chunks: Iterable[Chunk], *, edited: bool = False) -> Admitted:
        """Gates a complete set of candidates, then runs the user's own check on it.

        If they may be `edited`, each is checked by the text that it had when it was retrieved.
        """
        with self._fatal_errors():
            return self._admit(list(chunks), edited, None)[0][0]

    def admit_fresh(self, chunks: Iterable[Chunk], *, edited: bool = False) -> list[Chunk]:
        """Leaves out the stale chunks within the decision, and returns those that have passed."""
        chunks = list(chunks)
        with self._fatal_errors():
            self._screens = True
            stored = self._ledger.as_stored(chunks) if edited else chunks
            rows = {it.row for _, own in self._admit(stored, False, "retrieval") for it in own}
            self._ledger.superseded.update({it.row for it in stored} - rows)
            return [chunk for chunk, it in zip(chunks, stored, strict=True) if it.row in rows]

    def cover(self, chunks: list[Chunk]) -> None:
        """Gates these unless a PASS has all of them, perhaps with text that has been cut since."""
        with self._lock:
            chunks = self._ledger.as_stored(chunks)
            if all(self._ledger.covers(chunk.row) for chunk in chunks):
                self._ledger.add_texts(chunks)
            else:
                self.admit(chunks)

    def provenance(self, chunks: Iterable[Chunk] | None = None) -> Provenance:
        """Of text that was made from these chunks, or from all that have passed."""
        with self._lock:
            if chunks is not None:
                return of_rows(chunk.row for chunk in self._ledger.as_stored(list(chunks)))
            return self._one_for_each_page(filter(self._ledger.has, self._ledger.admissions))

    def judge_history(self, history: Sequence[object]) -> set[int]:
        """The positions of the messages to withhold, given the provenance of each.

        A message that needs none, as the user's, has `None`. One decision records the stale chunks
        and admits the rest.
        """
        with self._fatal_errors():
            messages = {at: rows_of(it) for at, it in enumerate(history) if it is not None}
            rows = dict.fromkeys(row for own in messages.values() for row in own or ())
            self._screens |= bool(rows)
            chunks = [it for row in rows if row not in self._withheld and (it := self._chunk(row))]
            # What this request has admitted needs no second decision unless it has gone stale.
            known = [chunk for chunk in chunks if self._ledger.has(chunk.row)]
            passes = self._guard.router.passes(known, self._decisions.route(known))
            stale = (chunk.row for chunk, ok in zip(known, passes, strict=True) if not ok)
            self._ledger.superseded.update(stale)
            if new := [chunk for chunk in chunks if not self._ledger.has(chunk.row)]:
                for admitted, own in self._decisions.decide(new, "history"):
                    self._ledger.add(admitted, own)
            unfit = {row for row in rows if not self._ledger.has(row)}
            self._withheld |= unfit
            return {at for at, own in messages.items() if own is None or not unfit.isdisjoint(own)}

    def before_model_call(
        self,
        context: str,
        *,
        needs_pass: bool = True,
        ungated: bool = False,
        history: Iterable[object] = (),
        withheld: int = 0,
        plain: str | None = None,
    ) -> Provenance:
        """Records what is about to be sent, or raises, and then it must not be.

        Returns the provenance of the answer.

        Args:
            history: The provenance of each message that is sent.
            withheld: How many messages are not.
            plain: Where to look for chunks, if `context` has them escaped.
        """
        with self._fatal_errors():
            if needs_pass and not ungated and self._retrieval is None:
                raise no_pass()
            prompt = to_bytes(context)
            rows = self._admit_history(history)
            rows += self._ledger.rows_in(prompt if plain is None else to_bytes(plain))
            sent: dict[Admitted, dict[str, None]] = {}
            for row in rows:
                admitted, chunk = self._ledger.admissions[row]
                sent.setdefault(admitted, {})[chunk.id] = None
            if not sent and self._retrieval:
                # A call on earlier answers alone still rests on the PASS.
                sent[self._retrieval] = {}
            call: dict[str, Any] = {
                "context_sha256": hashlib.sha256(prompt).hexdigest(),
                "ungated": ungated,
                "withheld_messages": withheld,
            }
            for admitted, ids in sent.items():
                self._recorded(admitted._assemble({**call, "chunk_ids": list(ids)}), context)
            if not sent:
                call.update(
                    request_id=self._decisions.request_id, lease_id=self._decisions.lease_id
                )
                connection = self._guard.gates[0]._connection
                self._recorded(record(connection, "model-call", **call), context)
            # Their assemblies were accepted, so these are still fresh.
            self._ledger.superseded.difference_update(rows)
            return self._one_for_each_page(rows)

    def retry(self) -> bool:
        """Clears a refusal of chunks that went stale after they were screened, if that was it.

        The refused step can then be taken again, from its retrieval or its `judge_history`.
        """
        with self._lock:
            failure = self._failure
            if not isinstance(failure, Denied) or self._retries == MAX_RETRIES:
                return False
            denied = {it["chunk_id"] for it in failure.decision.get("denied", ())}
            was_screened = bool(denied) and denied <= self._screened_ids
            if not (was_screened or (failure.code == "chunk_stale" and self._screens)):
                return False
            self._failure = None
            self._retries += 1
            self._ledger.superseded.update(self._ledger.admissions)
            return True

    @property
    def passes(self) -> list[Admitted]:
        return list(self._decisions.passes)

    @property
    def texts(self) -> set[str]:
        """Of each chunk that has passed."""
        with self._lock:
            return self._ledger.texts

    def refuse(self, denied: Denied) -> None:
        """Raises it, now and at each later step."""
        with self._fatal_errors():
            raise denied

    def raise_failure(self) -> None:
        """Raises the refusal again, in case the framework has swallowed it."""
        if self._failure is not None:
            raise self._failure

    def _admit(
        self, chunks: list[Chunk], edited: bool, screen: Literal["retrieval"] | None
    ) -> list[tuple[Admitted, list[Chunk]]]:
        chunks = self._ledger.as_stored(chunks) if edited else chunks
        # Identical repeats collapse. Conflicting ones stay, for the gate to refuse.
        distinct = {chunk.row: chunk for chunk in chunks}
        passes = list(self._decisions.decide(list(distinct.values()), screen))
        for admitted, own in passes:
            rows = {chunk.row for chunk in own}
            pieces = [chunk for chunk in chunks if chunk.row in rows]
            if self._guard.check:
                # A tuple, so that no check can believe that it has dropped one.
                items = tuple({(it.row, it.text): it.item for it in pieces}.values())
                if self._guard.check(items, admitted) is not None:
                    raise TypeError("`check` must return None, and raise to stop the request")
            self._ledger.add(admitted, own)
            self._ledger.add_stored(own)
            self._ledger.add_texts(pieces)
            self._retrieval = admitted
        return passes

    def _admit_history(self, history: Iterable[object]) -> list[str]:
        """The rows that these messages rest on. Any that were not judged are gated now, whole."""
        rows = rows_of(merge(history))
        new = [self._chunk(row) for row in rows or () if not self._ledger.has(row)]
        if rows is None or None in new:
            reason = "a message whose origin is not known was about to be sent"
            raise Denied("provenance_unknown", reason, "leave it out, or start a new conversation")
        if new:
            chunks = with_distinct_ids([chunk for chunk in new if chunk])
            for admitted, own in self._decisions.decide(chunks, None):
                self._ledger.add(admitted, own)
        return rows

    def _chunk(self, row: str) -> Chunk | None:
        admission = self._ledger.admissions.get(row)
        return admission.chunk if admission else Chunk.from_row(row)

    def _one_for_each_page(self, rows: Iterable[str]) -> Provenance:
        """Chunks go stale with their page, so an answer grows with pages and not with turns."""
        pages: dict[str, str] = {}
        for row in rows:
            pages.setdefault(self._ledger.admissions[row].chunk.page, row)
        return of_rows(pages.values())

    def _recorded(self, assembly: dict[str, Any], context: str) -> None:
        if self._guard.on_assembly:
            self._guard.on_assembly(assembly, context)

    @contextmanager
    def _fatal_errors(self) -> Iterator[None]:
        with self._lock:
            self.raise_failure()
            try:
                yield
            except NotImplementedError as failure:
                # LangChain would take this one for a callback that does not exist, and carry on.
                self._failure = RuntimeError("a hook is not implemented")
                raise self._failure from failure
            except Exception as failure:
                self._failure = failure
                raise


def no_pass() -> Denied:
    help = "if it is sent only the question, as to rewrite it, mark it as `ungated`"
    return Denied("no_pass", "a model was called before any chunk had passed the gate", help)
