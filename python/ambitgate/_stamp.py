"""Stamping: which version of which source a chunk came from."""

import logging
import os
import re
import time
import unicodedata
from collections.abc import Callable, Iterable, MutableMapping
from functools import cache, lru_cache
from pathlib import Path
from typing import Any, TypeAlias, TypeVar

from . import _native
from ._authoring import Source, corpus
from ._calls import StrPath, to_bytes
from ._errors import Error
from ._native import SOURCE_CONTENT_SHA256, SOURCE_ID, IngestionKey
from ._release import Release, keep_approved, stamp_texts

T = TypeVar("T")

_NAMES_SHOWN = 5
_STARTED = time.time()
_NEAR = 8192
_PLAIN = {".md", ".markdown", ".txt", ".text"}
# What a loader may drop from Markdown: link targets, tags, entities, list numbers, fence labels.
_MARKUP = re.compile(rb"(?m)\]\([^()\n]*\)|\]\[[^][\n]*]|<[^<>]*>|&#?\w+;|^ *\d+\. |```\w+")
_OTHER_BYTES = bytes(it for it in range(256) if not bytes([it]).isalnum())
_log = logging.getLogger("ambitgate")


class Snapshot:
    """The digest of every source of a folder, or of some `Source`s. Take it before you load them.

    Given this in place of the folder, `stamp` refuses a file that has been edited since. Otherwise
    text that was loaded before the edit could get the stamp of the version after it.
    """

    def __init__(self, sources: StrPath | Iterable[Source]) -> None:
        self._root = os.path.abspath(sources) if isinstance(sources, str | os.PathLike) else None
        self._digests = dict(_native.snapshot(corpus(sources)))

    def _version(self, name: str) -> tuple[str, str] | None:
        if self._root is None:
            source_id = unicodedata.normalize("NFC", name)
            return (source_id, self._digests[source_id]) if source_id in self._digests else None
        source_id, digest = _native.stamp(self._root, name)
        if self._digests.get(source_id, digest) != digest:
            reason = f"{source_id!r} has changed since the snapshot, so its text may be out of date"
            raise Error("source_changed", reason, "take a new `Snapshot`, then load it again")
        return (source_id, digest) if source_id in self._digests else None


Sources: TypeAlias = StrPath | Snapshot | Iterable[Source]


def stamp(
    file: StrPath,
    sources: Sources,
    release: Release | None = None,
    *,
    text: str | None = None,
    key: IngestionKey | None = None,
) -> dict[str, str]:
    """The metadata to store with each chunk of `file`: a file of a folder, or a `Source`'s id.

    It has the id of `release` only if that approves this version of the source. Given the
    `text` of one chunk, it has that text's digest too, and with `key` a signature.
    """
    version = _versions(sources)(os.fspath(file))
    if version is None:
        reason = f"{os.fspath(file)!r} is not among the sources"
        raise Error("source_invalid", reason, "it is hidden or ignored, or newer than the snapshot")
    metadata = {SOURCE_ID: version[0], SOURCE_CONTENT_SHA256: version[1]}
    if text is not None:
        _refuse_old_text(sources, os.fspath(file), version[1], text)
        stamp_texts([(metadata, text)], release, key)
    elif key is not None:
        raise TypeError("a key signs the text of one chunk: give `text=`")
    if release is not None:
        keep_approved([metadata], lambda it: it, release)
    return metadata


def stamp_all(
    items: Iterable[T],
    metadata_of: Callable[[T], MutableMapping[str, Any]],
    text_of: Callable[[T], str],
    sources: Sources,
    file: StrPath | None,
    path_key: str,
) -> list[T]:
    """Writes the source id and the digest of `file`, or else of the source that each item names.

    Returns the items, less those whose source is not in a snapshot.
    """
    version_of, stamped, unknown = cache(_versions(sources)), [], set()
    for position, item in enumerate(items):
        metadata = metadata_of(item)
        name = file or metadata.get(path_key)
        if name is None or name == "":
            reason = f"document {position} has no `{path_key}` in its metadata"
            raise Error("source_invalid", reason, "name its source with `file=` or `path_key=`")
        name = os.fspath(name) if isinstance(name, os.PathLike) else str(name)
        if (version := version_of(name)) is None:
            unknown.add(name)
            continue
        if SOURCE_CONTENT_SHA256 not in metadata:
            _refuse_old_text(sources, name, version[1], text_of(item))
        for key, value in zip((SOURCE_ID, SOURCE_CONTENT_SHA256), version, strict=True):
            if metadata.setdefault(key, value) != value:
                # Nothing shows that this text came from today's version.
                reason = f"document {position} has the stamp of another version of {name!r}"
                raise Error("source_invalid", reason, "load it again")
        stamped.append(item)
    if unknown:
        shown = ", ".join(map(repr, sorted(unknown)[:_NAMES_SHOWN]))
        _log.warning("not among the sources, and left out (%d): %s", len(unknown), shown)
    return stamped


def _refuse_old_text(sources: Sources, file: str, digest: str, text: str) -> None:
    """With a folder and no snapshot, only the text can show that it was loaded before an edit."""
    if not isinstance(sources, str | os.PathLike) or not (forms := _forms(file, digest)):
        return
    for line in map(_letters, to_bytes(text).splitlines()):
        if not (any(it.has_next(line) for it in forms) or any(it.has(line) for it in forms)):
            reason = f"{file!r} has changed while this program ran, and does not have this text"
            help = "load it again; if you add to the text, give a `Snapshot` taken before loading"
            raise Error("source_changed", reason, help)


class _Form:
    """The letters of a file. Chunks come in order, so most are found near the last."""

    def __init__(self, content: bytes) -> None:
        self._letters, self._at = _letters(content), 0

    def has_next(self, line: bytes) -> bool:
        found = self._letters.find(line, max(self._at - _NEAR, 0), self._at + len(line) + _NEAR)
        self._at = max(self._at, found + len(line)) if found >= 0 else self._at
        return found >= 0

    def has(self, line: bytes) -> bool:
        found = self._letters.find(line)
        self._at = found + len(line) if found >= 0 else self._at
        return found >= 0


@lru_cache(maxsize=1)
def _forms(file: str, digest: str) -> list[_Form]:
    """That version of a text file with and without markup, if it may have changed since loading."""
    path = Path(file)
    if path.suffix.lower() not in _PLAIN or path.stat().st_ctime < _STARTED:
        return []
    content = path.read_bytes()
    return [_Form(content), _Form(_MARKUP.sub(b"", content))]


def _letters(text: bytes) -> bytes:
    """Those of ASCII and the digits, which no loader's spacing or choice of encoding changes."""
    return text.translate(None, _OTHER_BYTES)


def _versions(sources: Sources) -> Callable[[str], tuple[str, str] | None]:
    if isinstance(sources, str | os.PathLike):
        return lambda file: _native.stamp(sources, file)
    return (sources if isinstance(sources, Snapshot) else Snapshot(sources))._version
