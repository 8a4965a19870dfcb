"""What one request knows of its chunks: as they were stored, and which PASS admitted each."""

from collections.abc import Iterable
from typing import NamedTuple

from . import _native
from ._calls import to_bytes
from ._gate import Admitted
from ._native import Chunk


class Admission(NamedTuple):
    admitted: Admitted
    chunk: Chunk
    """With the id that it has in that decision."""


class Ledger:
    def __init__(self) -> None:
        self.admissions: dict[str, Admission] = {}
        """By the chunk's row."""
        self.superseded: set[str] = set()
        """The rows that were admitted, and may have gone stale since."""
        self._texts: dict[tuple[str, str], None] = {}
        """Each row, with each text that it has had."""
        self._retrieved: set[str] = set()
        self._stored: list[Chunk] = []

    @property
    def texts(self) -> set[str]:
        return {text for _, text in self._texts}

    def has(self, row: str) -> bool:
        return row in self.admissions and row not in self.superseded

    def covers(self, row: str) -> bool:
        """Whether it passed as a retrieved chunk, which the user's own check has seen."""
        return self.has(row) and row in self._retrieved

    def add(self, admitted: Admitted, chunks: Iterable[Chunk]) -> None:
        added = {chunk.row: Admission(admitted, chunk) for chunk in chunks}
        self.admissions.update(added)
        self.superseded.difference_update(added)

    def add_texts(self, chunks: Iterable[Chunk]) -> None:
        """Of admitted chunks, to look for in prompts."""
        texts = {(chunk.row, chunk.text): None for chunk in chunks}
        self._texts.update(texts)
        self._retrieved.update(row for row, _ in texts)

    def add_stored(self, chunks: Iterable[Chunk]) -> None:
        self._stored += chunks

    def as_stored(self, chunks: list[Chunk]) -> list[Chunk]:
        """Makes each chunk whose text has been edited a piece of the one that was stored."""
        if all(chunk.is_intact or self.has(chunk.row) for chunk in chunks):
            return chunks
        unedited = {chunk.row for chunk in self._stored}
        stored: dict[object, Chunk] = {}
        # Altered ones go in last, so that a forgery cannot hide behind the chunk that it copies.
        for chunk in sorted(self._stored, key=lambda it: it.is_intact is False):
            stored[chunk.key, chunk.origin] = stored[chunk.origin] = chunk
        stored.pop(None, None)

        def resolved(chunk: Chunk) -> Chunk:
            if chunk.is_intact or chunk.row in unedited:
                return chunk
            original = stored.get((chunk.key, chunk.origin)) or stored.get(chunk.origin)
            return original.piece(chunk.text, chunk.item) if original else chunk

        return [resolved(chunk) for chunk in chunks]

    def rows_in(self, prompt: bytes) -> list[str]:
        """Of the chunks that `prompt` holds, in its order."""
        current = [it for it in self._texts if it[0] not in self.superseded]
        old = [it for it in self._texts if it[0] in self.superseded]
        known = current + old
        found = _native.chunks_in(prompt, [to_bytes(text) for _, text in known], len(old))
        return [known[at][0] for at in found]
