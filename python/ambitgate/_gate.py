"""The gate: decide on a retrieval, then record what was assembled from it."""

import hashlib
import json
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from . import _native
from ._calls import StrPath, call, threaded, to_bytes
from ._errors import Denied, not_passed
from ._lease import Lease
from ._release import ChunkId, Release, id_as_text, signer


class Gate:
    """An engine in this process, or a server. Share one between threads, tasks and forks.

    What is not given comes from the same environment variables as the command reads.

    Args:
        manifest: A release's folder, or its manifest. The files are watched for a new release.
        signature: By default `manifest.sigstore.json` beside the manifest.
        key: The signer's public key. For a keyless signer give the two `certificate_` keywords.
        trusted_root: With one, a transparency-log proof is required too.
        corpus: In place of files, the name that was given to `release activate`.
        home: The folder of keys, policy and journal.
        store: A `postgres://` URL, for a journal that is not in the home.
        url: A server, which then decides and keeps the evidence.
        token: The bearer token for that server.
    """

    def __init__(
        self,
        *,
        manifest: StrPath | None = None,
        signature: StrPath | None = None,
        key: StrPath | None = None,
        certificate_identity: str | None = None,
        certificate_oidc_issuer: str | None = None,
        trusted_root: StrPath | None = None,
        corpus: str | None = None,
        home: StrPath | None = None,
        store: str | None = None,
        url: str | None = None,
        token: str | None = None,
    ) -> None:
        self._connection = _native.Connection(
            {
                "manifest": manifest,
                "signature": signature,
                "signer": signer(key, certificate_identity, certificate_oidc_issuer, trusted_root),
                "corpus": corpus,
                "home": home,
                "store": store,
                "url": url,
                "token": token,
            }
        )
        self._release = Release._of_gate(self._connection, corpus)

    @property
    def release(self) -> Release:
        """Whichever release this gate enforces at the time of use."""
        return self._release

    def admit(
        self,
        request_id: str | None,
        candidates: Sequence[dict[str, Any]],
        *,
        texts: Sequence[dict[str, str]] = (),
        lease: Lease | None = None,
    ) -> "Admitted":
        """Gates the complete set of one retrieval, and raises `Denied` unless it is a PASS.

        With `texts`, which has `chunk_text` of each candidate, their texts are checked too.
        """
        decision = self.decide(request_id, candidates, texts=texts, lease=lease)
        if decision["status"] != "PASS":
            raise not_passed(decision)
        return Admitted(self._connection, decision)

    def decide(
        self,
        request_id: str | None,
        candidates: Sequence[dict[str, Any]],
        *,
        texts: Sequence[dict[str, str]] = (),
        lease: Lease | None = None,
    ) -> dict[str, Any]:
        """The recorded decision, whatever its status. It joins the timeline of a `lease`."""
        lease_id = None if lease is None else lease.id
        listed = json.dumps(list(texts)) if texts else None
        return self._connection.decide(request_id, candidates, lease_id, listed)

    def issue(self, manifest: StrPath | Mapping[str, Any], *, workspace: StrPath = ".") -> Lease:
        """Grants what the root policy allows of a manifest or its file, or raises `Denied`."""
        return Lease._issue(self._connection, manifest, None, workspace)

    def lease(self, lease_id: str) -> Lease:
        """A lease that was issued elsewhere."""
        return Lease(self._connection, lease_id)

    def call(self, operation: str, /, **request: object) -> Any:
        """Any other operation of the HTTP API, such as `call("journal/log", status="FAIL")`."""
        return call(self._connection, operation, **request)

    aadmit = threaded(admit)
    adecide = threaded(decide)
    aissue = threaded(issue)
    acall = threaded(call)


class Admitted:
    """A recorded PASS. As a context manager, it is abandoned on the way out if it went unused."""

    def __init__(self, connection: _native.Connection, decision: dict[str, Any]) -> None:
        self._connection = connection
        self._settled = False
        self.decision = decision
        self.evidence_id: str = decision["evidence"]["id"]
        self.chunk_ids: list[str] = decision["admitted_chunk_ids"]

    def record_assembly(self, chunk_ids: Iterable[ChunkId], context: str | bytes) -> dict[str, Any]:
        """Records one model call, before it is made: its chunks in order, and all that is sent.

        Only the digest of `context` is kept. If a chunk was not admitted or has gone stale, this
        raises `Denied`, and the call must not be made.
        """
        return self._assemble(_described(chunk_ids, context))

    def _assemble(self, model_call: dict[str, Any]) -> dict[str, Any]:
        assembly = record(self._connection, "assemble", evidence_id=self.evidence_id, **model_call)
        self._settled = True
        return assembly

    def abandon(self, reason: str) -> None:
        """Records that these chunks will not be used."""
        call(self._connection, "abandon", evidence_id=self.evidence_id, reason=reason)
        self._settled = True

    arecord_assembly = threaded(record_assembly)
    aabandon = threaded(abandon)

    def __enter__(self) -> "Admitted":
        return self

    def __exit__(self, raised: type[BaseException] | None, *_: object) -> None:
        if not self._settled:
            # The exception's message may quote a chunk, so only its type is recorded.
            self.abandon(f"stopped by {raised.__name__}" if raised else "no model was called")

    async def __aenter__(self) -> "Admitted":
        return self

    async def __aexit__(self, raised: type[BaseException] | None, *_: object) -> None:
        await threaded(self.__exit__)(raised)

    def __repr__(self) -> str:
        return f"<Admitted {self.evidence_id}: {len(self.chunk_ids)} chunks>"


def enforce(request_id: str, candidates: Sequence[dict[str, Any]]) -> dict[str, Any]:
    """The recorded decision of the gate that the environment describes. It never raises.

    Use the chunks only if `status` is `PASS`.
    """
    return _native.Connection.of_environment().decide(request_id, candidates, None)


def record_assembly(
    evidence_id: str, chunk_ids: Iterable[ChunkId], context: str | bytes
) -> dict[str, Any]:
    """As `Admitted.record_assembly`, for the `["evidence"]["id"]` of a PASS from `enforce`."""
    connection = _native.Connection.of_environment()
    return record(connection, "assemble", evidence_id=evidence_id, **_described(chunk_ids, context))


aenforce = threaded(enforce)
arecord_assembly = threaded(record_assembly)


def _described(chunk_ids: Iterable[ChunkId], context: str | bytes) -> dict[str, Any]:
    if isinstance(chunk_ids, str) or not isinstance(context, str | bytes):
        raise TypeError("give a list of chunk ids, then the context as `str` or `bytes`")
    digest = hashlib.sha256(to_bytes(context)).hexdigest()
    return {"chunk_ids": list(map(id_as_text, chunk_ids)), "context_sha256": digest}


def record(connection: _native.Connection, operation: str, /, **request: object) -> dict[str, Any]:
    """Records a model call, and raises `Denied` if it is refused."""
    assembly: dict[str, Any] = call(connection, operation, **request)
    if refusal := assembly.get("refusal"):
        raise Denied(refusal["code"], refusal["reason"], refusal.get("help"), assembly)
    return assembly
