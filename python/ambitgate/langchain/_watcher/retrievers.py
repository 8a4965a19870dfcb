"""Gating documents where they first appear."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any
from uuid import UUID

from langchain_core.documents import Document

from ..._request import Chunk
from ..._screen import Screening
from .._ingest import chunk, is_stamped
from .scopes import Scope, Scopes

# These hand on what the retrievers inside them find, and send it nowhere.
_MERGERS = {"EnsembleRetriever", "MergerRetriever", "MultiQueryRetriever", "RePhraseQueryRetriever"}


class Retrievers(Scopes):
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
        self._admit(chunks, scope)

    def on_retriever_error(self, error: BaseException, *, run_id: UUID, **_: Any) -> None:
        self._opened.pop(run_id, None)

    def searched(self, chunks: list[Chunk], run_id: UUID | None) -> None:
        """Gates all that a search of a guarded store has found."""
        scope = self.scope(run_id)
        self._admit(chunks, scope)
        # A retriever may have made the search, but it does not become the current run.
        for it in list(self._opened.values()):
            if it.kind == "retriever" and scope in it.outwards():
                it.vouched = True

    def _admit(self, chunks: list[Chunk], scope: Scope) -> None:
        if chunks or scope.nearest("tool") is self._root:
            self.request.admit(chunks)
        else:
            # An agent can go on from a search that finds nothing.
            self.request.admit_fresh(chunks)
        self._passed(chunks, scope)

    def _cover(self, documents: list[Document], scope: Scope) -> None:
        if not documents:
            return
        if unseen := self.history.unseen(documents):
            new = self.history.chunks(documents) + [chunk(it) for it in unseen]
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
