"""Stamping documents and nodes."""

from collections.abc import Iterable, Sequence
from typing import Any, TypeVar

from llama_index.core.schema import BaseNode, TransformComponent
from pydantic import PrivateAttr

from .._calls import StrPath
from .._release import KEYS, Release, keep_approved, stamp_all

N = TypeVar("N", bound=BaseNode)


def stamp(
    documents: Iterable[N],
    root: StrPath,
    release: Release | None = None,
    *,
    file: StrPath | None = None,
    path_key: str = "file_path",
) -> list[N]:
    """Stamps documents that were just loaded from the corpus folder `root`, from the files' bytes.

    With `release`, only the documents that it approves are returned. In an `IngestionPipeline`
    leave it out, and end the transformations with `ReleaseStamp`.

    Args:
        file: The one file that they all came from, if their metadata does not name it.
        path_key: The metadata key that names each document's file.
    """
    documents = list(documents)
    stamp_all((document.metadata for document in documents), root, file, path_key)
    for document in documents:
        # A stamp would otherwise be embedded, and shown to the model.
        for name in ("excluded_embed_metadata_keys", "excluded_llm_metadata_keys"):
            setattr(document, name, list(dict.fromkeys([*getattr(document, name), *KEYS])))
    if release is None:
        return documents
    return keep_approved(documents, lambda document: document.metadata, release)


class ReleaseStamp(TransformComponent):
    """The last step of an `IngestionPipeline`: keeps approved nodes, and adds the release's id.

    The pipeline hashes metadata, so an id written any earlier has each release embed all again.
    """

    release_id: str = ""
    """Part of the pipeline's cache key for this step."""
    _release: Release = PrivateAttr()

    def __init__(self, release: Release) -> None:
        super().__init__()
        self._release = release

    def __call__(self, nodes: Sequence[BaseNode], **kwargs: Any) -> Sequence[BaseNode]:
        return keep_approved(nodes, lambda node: node.metadata, self._release)

    def to_dict(self, **kwargs: Any) -> dict[str, Any]:
        # A gate's release may have changed since the last run.
        self.release_id = self._release.id
        return super().to_dict(**kwargs)
