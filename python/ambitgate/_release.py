"""Releases and stamps: which version of which source a chunk came from."""

import logging
from collections.abc import Callable, Iterable, Mapping, MutableMapping, Sequence
from datetime import timedelta
from typing import Any, TypeAlias, TypeVar
from uuid import UUID

from . import _native
from ._calls import StrPath
from ._native import (
    CHUNK_SHA256,
    CHUNK_SIGNATURE,
    CONTEXT_RELEASE_ID,
    CORPUS,
    CORPUS_SAMPLE,
    KEY_PREFIX,
    METADATA_STAMP,
    SOURCE_CONTENT_SHA256,
    SOURCE_ID,
    IngestionKey,
)

T = TypeVar("T")
ChunkId: TypeAlias = str | int | UUID

_MEMBERS = (SOURCE_ID, SOURCE_CONTENT_SHA256, CONTEXT_RELEASE_ID)
KEYS = (*_MEMBERS, CHUNK_SHA256, CHUNK_SIGNATURE, METADATA_STAMP, CORPUS, CORPUS_SAMPLE)

_SOURCES_SHOWN = 5
_log = logging.getLogger("ambitgate")


class Release:
    """A release whose signature has been checked, for stamping, filtering and syncing.

    It is read once, need not be active, and leaves no record. `Gate.release` instead follows the
    gate. The arguments are those of `Gate`, but `corpus` only names it, for stamps and syncs.
    """

    _sampled = ("", "")
    """An edition and its sample, which takes a pass over all the sources."""

    def __init__(
        self,
        manifest: StrPath,
        *,
        signature: StrPath | None = None,
        key: StrPath | None = None,
        certificate_identity: str | None = None,
        certificate_oidc_issuer: str | None = None,
        trusted_root: StrPath | None = None,
        corpus: str | None = None,
    ) -> None:
        self.corpus = corpus
        trust = signer(key, certificate_identity, certificate_oidc_issuer, trusted_root)
        self._native = _native.Release(manifest, signature, trust)

    @property
    def id(self) -> str:
        """What an index is built for. It stays the same from one edition to the next."""
        return self._native.approves([])[0]

    @property
    def edition(self) -> str:
        """The digest of the manifest."""
        return self._native.edition()

    def condition(self, valid_for: timedelta = timedelta()) -> tuple[str, list[str]]:
        """For a filter in any store: the release id to match, and the source ids to leave out."""
        facts = self._native.filter(valid_for)
        return facts["release_id"], facts["expired"]

    def _sample(self, edition: str) -> str:
        if edition != self._sampled[0]:
            self._sampled = edition, self._native.sample()
        return self._sampled[1]

    @classmethod
    def _of_gate(cls, connection: _native.Connection, corpus: str | None) -> "Release":
        release = cls.__new__(cls)
        release.corpus = corpus
        release._native = _native.Release.of_gate(connection)
        return release


Releases: TypeAlias = Release | Sequence[Release] | Mapping[str, Release]


def checked(release: object) -> Release:
    if not isinstance(release, Release):
        kind = type(release).__name__
        raise TypeError(f"expected `gate.release` or an `ambitgate.Release`, not {kind}")
    return release


def listed(releases: Releases) -> list[Release]:
    each: Iterable[object] = [releases]
    if isinstance(releases, Iterable) and not isinstance(releases, str):
        each = releases.values() if isinstance(releases, Mapping) else releases
    if found := [checked(it) for it in each]:
        return found
    raise ValueError("give at least one gate or release")


def id_as_text(chunk_id: ChunkId) -> str:
    return str(chunk_id) if isinstance(chunk_id, int | UUID) else chunk_id


def candidate(chunk_id: ChunkId, metadata: Mapping[str, Any] | None) -> dict[str, Any]:
    """A stored chunk as the gate takes it. What its stamp lacks is left out, and is an ERROR.

    An id that is a number or a UUID becomes a string.
    """
    members = {"chunk_id": id_as_text(chunk_id)}
    metadata = metadata or {}
    for key in _MEMBERS:
        name = key.removeprefix(KEY_PREFIX)
        if key in metadata or name in metadata:
            members[name] = metadata[key if key in metadata else name]
    return members


def chunk_text(chunk_id: ChunkId, metadata: Mapping[str, Any] | None, text: str) -> dict[str, str]:
    """A stored chunk's entry in the gate's `texts`: the digest of `text`, and what was stamped."""
    return _native.Chunk.of(chunk_id, metadata, text, None).text_entry()


def stamp_texts(
    chunks: Iterable[tuple[MutableMapping[str, Any], str]],
    release: Release | None = None,
    key: IngestionKey | None = None,
) -> None:
    """Adds to each chunk's metadata the digest of its text and, with `key`, a signature."""
    if release is not None:
        _native.require_key(checked(release)._native, key)
    for metadata, text in chunks:
        digest, signature = _native.stamp_text(metadata, text, key)
        if signature:
            metadata[CHUNK_SIGNATURE] = signature
        elif metadata.get(CHUNK_SHA256) != digest:
            metadata.pop(CHUNK_SIGNATURE, None)
        metadata[CHUNK_SHA256] = digest


def keep_approved(
    items: Iterable[T], metadata_of: Callable[[T], MutableMapping[str, Any]], release: Release
) -> list[T]:
    """The items whose source id and digest are both in `release`, which now have its id."""
    items = list(items)
    stamps = [
        (str(metadata.get(SOURCE_ID, "")), str(metadata.get(SOURCE_CONTENT_SHA256, "")))
        for metadata in map(metadata_of, items)
    ]
    release_id, edition, approved = checked(release)._native.approves(stamps)
    kept = [item for item, is_approved in zip(items, approved, strict=True) if is_approved]
    of_release = {CONTEXT_RELEASE_ID: release_id, CORPUS_SAMPLE: release._sample(edition)}
    if release.corpus:
        of_release[CORPUS] = release.corpus
    for item in kept:
        metadata_of(item).update(of_release)
    if others := sorted({it[0] for it, ok in zip(stamps, approved, strict=True) if not ok}):
        shown = ", ".join(map(repr, others[:_SOURCES_SHOWN]))
        if not kept:
            shown += "; nothing is left, so check that the sources are those of the release"
        _log.warning("not in release %r, or changed since (%d): %s", release_id, len(others), shown)
    return kept


def signer(
    key: StrPath | None, identity: str | None, issuer: str | None, trusted_root: StrPath | None
) -> dict[str, object]:
    return {
        "key": key,
        "certificate_identity": identity,
        "certificate_oidc_issuer": issuer,
        "trusted_root": trusted_root,
    }
