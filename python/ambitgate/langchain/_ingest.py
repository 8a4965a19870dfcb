"""Stamping documents, and giving chunks ids that last."""

import copy
import hashlib
import json
import uuid
from collections import Counter
from collections.abc import Iterable
from typing import Any, TypeVar

from langchain_core.documents import Document

from .._calls import StrPath
from .._native import (
    CHUNK_SHA256,
    CHUNK_SIGNATURE,
    CONTEXT_RELEASE_ID,
    CORPUS,
    CORPUS_SAMPLE,
    SOURCE_CONTENT_SHA256,
    SOURCE_ID,
    IngestionKey,
)
from .._release import Release, candidate, keep_approved, stamp_texts
from .._request import Chunk
from .._stamp import Sources, stamp_all
from ._classes import overriding

Splitter = TypeVar("Splitter")

_OF_THE_TEXT = (CHUNK_SHA256, CHUNK_SIGNATURE)


def stamp(
    documents: Iterable[Document],
    sources: Sources,
    release: Release | None = None,
    *,
    key: IngestionKey | None = None,
    file: StrPath | None = None,
    path_key: str = "source",
) -> list[Document]:
    """Stamps each chunk with its source, that source's version, and the digest of its own text.

    With `release`, only the chunks that it approves are returned. One without an id gets one that
    is the same on each run. Stamp after splitting: pieces that are split off later keep their
    source and version, but nothing binds their text.

    Args:
        sources: A `Snapshot` that was taken before loading, or the sources that are in memory.
        key: Signs each chunk, for a release that names an ingestion key.
        file: The one source that they all came from, if their metadata does not name it.
        path_key: The metadata key that names each one's file, or its source in memory.
    """
    documents = list(documents)
    for document in documents:
        # This is a copy too, as the pages of one file may share their metadata.
        document.metadata = _Stamped(document.metadata)
    documents = stamp_all(
        documents, lambda it: it.metadata, lambda it: it.page_content, sources, file, path_key
    )
    if release is not None:
        documents = keep_approved(documents, lambda it: it.metadata, release)
    stamp_texts(((it.metadata, it.page_content) for it in documents), release, key)
    repeats: Counter[str] = Counter()
    for document in documents:
        if not document.id:
            first = _chunk_id(document)
            document.id = _uuid(first, repeats[first]) if repeats[first] else first
            repeats[first] += 1
    return documents


def stamping(splitter: Splitter, *, key: IngestionKey | None = None) -> Splitter:
    """A copy of a text splitter that binds the text of each piece of a stamped document.

    It is for splitting that `stamp` cannot follow, as inside a `ParentDocumentRetriever`.
    """
    split = type(splitter).create_documents  # type: ignore[attr-defined]

    def create_documents(self: Splitter, *args: Any, **kwargs: Any) -> list[Document]:
        pieces: list[Document] = split(self, *args, **kwargs)
        for piece in pieces:
            piece.metadata = _Stamped(piece.metadata)
        stamp_texts(((it.metadata, it.page_content) for it in pieces), None, key)
        return pieces

    return overriding(splitter, {"create_documents": create_documents})


def index_key(document: Document) -> str:
    """A `key_encoder` for `index()` under which no release and no signing embeds anything again.

    A chunk that has gained its first signature does count as new, so that it is written.
    """
    ignored = (CONTEXT_RELEASE_ID, CORPUS, CORPUS_SAMPLE, *_OF_THE_TEXT)
    metadata = {key: it for key, it in document.metadata.items() if key not in ignored}
    signed = ["signed"] if CHUNK_SIGNATURE in document.metadata else []
    return _uuid(document.page_content, metadata, *signed)


def chunk(document: Document) -> Chunk:
    return Chunk.of(_chunk_id(document), document.metadata, document.page_content, document)


def is_stamped(document: Document) -> bool:
    return "source_id" in candidate("", document.metadata)


class _Stamped(dict[str, Any]):
    """Metadata whose digest does not pass to the pieces that a splitter cuts from its text."""

    def __deepcopy__(self, memo: dict[int, Any]) -> dict[str, Any]:
        # A splitter copies the metadata alone. With its document, the copy is part way through.
        alone = not memo
        kept = {key: it for key, it in self.items() if not (alone and key in _OF_THE_TEXT)}
        return copy.deepcopy(kept, memo) if alone else _Stamped(copy.deepcopy(kept, memo))

    def __reduce__(self) -> tuple[Any, ...]:
        """A pickled index must load without this package."""
        return dict, (dict(self),)


def _chunk_id(document: Document) -> str:
    if document.id:
        return document.id
    source = [document.metadata.get(key) for key in (SOURCE_ID, SOURCE_CONTENT_SHA256)]
    return _uuid(source, document.page_content)


def _uuid(*parts: object) -> str:
    """A UUID, because Qdrant takes no other string as an id."""
    digest = hashlib.sha256(json.dumps(parts, sort_keys=True, default=str).encode()).digest()
    return str(uuid.UUID(bytes=digest[:16], version=5))
