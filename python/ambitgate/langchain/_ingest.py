"""Stamping documents, and giving chunks ids that last."""

import hashlib
import json
import uuid
from collections import Counter
from collections.abc import Iterable

from langchain_core.documents import Document

from .._calls import StrPath
from .._native import CONTEXT_RELEASE_ID, SOURCE_CONTENT_SHA256, SOURCE_ID
from .._release import Release, keep_approved, stamp_all


def stamp(
    documents: Iterable[Document],
    root: StrPath,
    release: Release | None = None,
    *,
    file: StrPath | None = None,
    path_key: str = "source",
) -> list[Document]:
    """Stamps documents that were just loaded from the corpus folder `root`, from the files' bytes.

    With `release`, only the documents that it approves are returned. One without an id gets one
    that is the same on each run, so stamp after splitting.

    Args:
        file: The one file that they all came from, if their metadata does not name it.
        path_key: The metadata key that names each document's file.
    """
    documents = list(documents)
    stamp_all((document.metadata for document in documents), root, file, path_key)
    repeats: Counter[str] = Counter()
    for document in documents:
        if not document.id:
            first = chunk_id(document)
            document.id = _uuid(first, repeats[first]) if repeats[first] else first
            repeats[first] += 1
    if release is None:
        return documents
    return keep_approved(documents, lambda document: document.metadata, release)


def index_key(document: Document) -> str:
    """A `key_encoder` for `index()` that ignores the release id, so a release re-embeds nothing."""
    metadata = {key: it for key, it in document.metadata.items() if key != CONTEXT_RELEASE_ID}
    return _uuid(document.page_content, metadata)


def chunk_id(document: Document) -> str:
    source = [document.metadata.get(key) for key in (SOURCE_ID, SOURCE_CONTENT_SHA256)]
    return document.id or _uuid(source, document.page_content)


def _uuid(*parts: object) -> str:
    """A UUID, because Qdrant takes no other string as an id."""
    digest = hashlib.sha256(json.dumps(parts, sort_keys=True, default=str).encode()).digest()
    return str(uuid.UUID(bytes=digest[:16], version=5))
