"""Stamping documents and nodes."""

from collections.abc import Iterable, Sequence
from typing import Any, TypeVar

from llama_index.core.schema import BaseNode, Document, IndexNode, MetadataMode, TransformComponent
from pydantic import PrivateAttr

from .._calls import StrPath
from .._native import METADATA_STAMP, IngestionKey
from .._release import KEYS, Release, checked, keep_approved, stamp_texts
from .._stamp import Sources, stamp_all
from ._nodes import metadata_stamp

N = TypeVar("N", bound=BaseNode)


def stamp(
    documents: Iterable[N],
    sources: Sources,
    release: Release | None = None,
    *,
    file: StrPath | None = None,
    path_key: str = "file_path",
    key: IngestionKey | None = None,
) -> list[N]:
    """Stamps documents or nodes with their source's version, and nodes with their own digest too.

    With `release`, only those that it approves are returned. A `Document` is yet to be split, so
    its nodes get their digests from `ReleaseStamp`.

    Args:
        sources: A `Snapshot` that was taken before they were loaded, or the sources in memory.
        file: The one source that they all came from, if their metadata does not name it.
        path_key: The metadata key that names each one's file, or its source in memory.
        key: Signs each node, for a release that names an ingestion key.
    """
    documents = list(documents)
    if key and any(isinstance(it, Document) for it in documents):
        raise TypeError("only chunks are signed: split first, or give the key to `ReleaseStamp`")
    stamped = _hidden(
        stamp_all(documents, lambda it: it.metadata, _quoted, sources, file, path_key)
    )
    if release is not None:
        stamped = keep_approved(stamped, lambda it: it.metadata, release)
    if chunks := [it for it in stamped if not isinstance(it, Document)]:
        _stamp_chunks(chunks, release, key)
    return stamped


class ReleaseStamp(TransformComponent):
    """The last of the `transformations`: keeps approved nodes, and completes their stamps.

    Args:
        key: Signs each node, for a release that names an ingestion key.
    """

    edition: str = ""
    """A pipeline's cache key for this step."""
    _release: Release = PrivateAttr()
    _key: IngestionKey | None = PrivateAttr()

    def __init__(self, release: Release, *, key: IngestionKey | None = None) -> None:
        super().__init__()
        self._release, self._key = checked(release), key

    def __call__(self, nodes: Sequence[BaseNode], **kwargs: Any) -> Sequence[BaseNode]:
        kept = _hidden(keep_approved(nodes, lambda it: it.metadata, self._release))
        _stamp_chunks(kept, self._release, self._key)
        return kept

    def to_dict(self, **kwargs: Any) -> dict[str, Any]:
        # A gate's release may have changed since the last run.
        self.edition = self._release.edition
        return super().to_dict(**kwargs)


def _quoted(node: BaseNode) -> str:
    """The text that came from the source. That of an `IndexNode` is a summary."""
    return "" if isinstance(node, IndexNode) else node.get_content(MetadataMode.NONE)


def _hidden(nodes: list[N]) -> list[N]:
    """A stamp would otherwise be embedded, and shown to the model."""
    for node in nodes:
        for name in ("excluded_embed_metadata_keys", "excluded_llm_metadata_keys"):
            setattr(node, name, list(dict.fromkeys([*getattr(node, name), *KEYS])))
    return nodes


def _stamp_chunks(
    nodes: Sequence[BaseNode], release: Release | None, key: IngestionKey | None
) -> None:
    for node in nodes:
        node.metadata[METADATA_STAMP] = metadata_stamp(node)
    stamp_texts(((it.metadata, it.get_content(MetadataMode.NONE)) for it in nodes), release, key)
