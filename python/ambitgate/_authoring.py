"""Making keys and releases, by the same rules as `ambitgate release`."""

import os
from collections.abc import Iterable
from dataclasses import KW_ONLY, dataclass, field, fields
from datetime import date, timedelta
from typing import Any, TypeAlias

from . import _native
from ._calls import StrPath, to_bytes
from ._gate import Gate
from ._release import signer

When: TypeAlias = date | str
Period: TypeAlias = timedelta | str


@dataclass(frozen=True)
class Source:
    """A source that is not a file: a wiki page, an object in a bucket, a row of a table.

    The keywords are the fields of front matter, and override any that `content` has.
    """

    id: str
    content: str | bytes = field(repr=False)
    """What the digest covers. Text counts as its UTF-8."""
    _: KW_ONLY
    owner: str | None = None
    last_reviewed: When | None = None
    review_in: Period | None = None
    expires: When | None = None
    status: str | None = None
    trust: str | None = None
    critical: bool | None = None


def keygen(prefix: StrPath, *, password: str | None = None) -> dict[str, str]:
    """Writes `PREFIX.key` and `PREFIX.pub`, which cosign can use too. Neither may exist.

    Here and below, the password is `COSIGN_PASSWORD` unless it is given.
    """
    return _native.keygen(prefix, password)


def build(
    sources: StrPath | Iterable[Source],
    out: StrPath | None = None,
    *,
    key: StrPath | None = None,
    password: str | None = None,
    release_id: str | None = None,
    ingestion_key: StrPath | None = None,
    owner: str | None = None,
    reviewed: When | None = None,
    max_age: Period | None = None,
    register: StrPath | None = None,
    sheet: str | None = None,
    date_order: str | None = None,
    at: When | None = None,
) -> dict[str, Any]:
    """Builds a release of a folder or of `Source`s in the folder `out`; without it, a dry run.

    The keywords are the flags of `release build`, and the result is what its `--json` prints.
    `Denied` is raised where the command exits with 1, and its `decision` lists what is left out.
    """
    given: dict[str, object] = {
        "out": out,
        "key": key,
        "password": password,
        "release_id": release_id,
        "ingestion_key": ingestion_key,
        "owner": owner,
        "reviewed": _spelled(reviewed),
        "max_age": _spelled(max_age),
        "register": register,
        "sheet": sheet,
        "date_order": date_order,
        "at": _spelled(at),
    }
    answer, error = _native.build(corpus(sources), given)
    if error is not None:
        error.decision = answer
        raise error
    return answer


def sign(release: StrPath, *, key: StrPath, password: str | None = None) -> dict[str, str]:
    """Signs the release in a folder."""
    return _native.sign(release, key, password)


def activate(
    release: StrPath,
    *,
    key: StrPath | None = None,
    certificate_identity: str | None = None,
    certificate_oidc_issuer: str | None = None,
    trusted_root: StrPath | None = None,
    corpus: str | None = None,
    rollback: bool = False,
    home: StrPath | None = None,
    store: str | None = None,
    url: str | None = None,
    token: str | None = None,
) -> dict[str, Any]:
    """Verifies the release in a folder, and makes it a corpus's current one for every gate.

    `rollback` goes back to one that was superseded. The other keywords are those of `Gate`.
    """
    trust = signer(key, certificate_identity, certificate_oidc_issuer, trusted_root)
    gate = Gate(home=home, store=store, url=url, token=token)
    return _native.activate(gate._connection, release, trust, corpus, rollback)


def corpus(sources: StrPath | Iterable[Source]) -> object:
    """A folder or its stand-ins, as the extension takes them."""
    return sources if isinstance(sources, str | os.PathLike) else list(map(_row, sources))


def _row(source: Source) -> tuple[str, bytes, list[tuple[str, str]]]:
    if not isinstance(source, Source):
        raise TypeError(f"expected an `ambitgate.Source`, not {type(source).__name__}")
    if not isinstance(source.id, str) or not isinstance(source.content, str | bytes):
        raise TypeError(f"{source!r} needs a `str` as its id, and `str` or `bytes` as its content")
    stated = {it.name: _spelled(getattr(source, it.name)) for it in fields(source) if it.kw_only}
    known = [(name, value) for name, value in stated.items() if value is not None]
    return source.id, to_bytes(source.content), known


def _spelled(value: object) -> str | None:
    """A value as a register's cell would have it."""
    match value:
        case None:
            return None
        case date():
            return value.isoformat()
        case timedelta():
            return f"{value // timedelta(seconds=1)}s"
        case list() | tuple():
            return ", ".join(map(str, value))
        case _:
            return str(value)
