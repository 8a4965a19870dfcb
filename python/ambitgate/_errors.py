"""The two exceptions. Neither is a `ValueError`, which frameworks catch and carry on from."""

import re
from typing import Any

STAMP_THEM = "ingest these chunks again through `stamp(..., gate.release)`, and remove the old ones"

_DENIALS_SHOWN = 3
_LACKS_STAMP = re.compile("lacks `(source_id|source_content_sha256|context_release_id)`")


class Error(Exception):
    """There is no answer: the settings or the input are wrong, or the journal is out of reach."""

    __module__ = "ambitgate"

    def __init__(self, code: str, reason: str, help: str | None = None) -> None:
        super().__init__(code, reason, help)
        self.code = code
        """A stable name for programs, such as `signature_invalid`."""
        self.reason = reason
        self.help = help

    def __str__(self) -> str:
        return f"{self.reason} [{self.code}]" + (f"\nhelp: {self.help}" if self.help else "")


class Denied(Error):
    """The answer is no, and what was asked for must not be done."""

    __module__ = "ambitgate"

    def __init__(
        self,
        code: str,
        reason: str,
        help: str | None = None,
        decision: dict[str, Any] | None = None,
    ) -> None:
        super().__init__(code, reason, help)
        self.decision = decision or {}
        """The whole answer, as the command prints it with `--json`."""

    @property
    def status(self) -> str | None:
        """From the gate: `FAIL`, `INSUFFICIENT_DATA` or `ERROR`."""
        return self.decision.get("status")

    @property
    def evidence_id(self) -> str | None:
        """What to give to `ambitgate explain`, if the answer was recorded."""
        evidence: dict[str, str] = self.decision.get("evidence", {})
        return evidence.get("id")


def not_passed(decision: dict[str, Any]) -> Denied:
    status = decision["status"]
    if status != "FAIL":
        reason = f"{status}: {decision['reason']}"
        help = STAMP_THEM if _LACKS_STAMP.search(reason) else decision.get("help")
        return Denied(decision["code"], reason, help, decision)
    sources, count = decision["evidence"]["denied_sources"], decision["candidate_count"]
    shown = [_page(it) for it in sources[:_DENIALS_SHOWN]]
    shown += ["and others"] if len(sources) > _DENIALS_SHOWN else []
    chunks = f"{count} chunk{'' if count == 1 else 's'}"
    reason = f"FAIL: {len(decision['denied'])} of {chunks} denied: {'; '.join(shown)}"
    remedies = dict.fromkeys(it["remedy"] for it in sources[:_DENIALS_SHOWN])
    help = "; ".join([*remedies, f"`ambitgate explain {decision['evidence']['id']}` has more"])
    return Denied("chunks_denied", reason, help, decision)


def _page(source: dict[str, Any]) -> str:
    owner = f" (owner {source['owner']!r})" if source["owner"] else ""
    return f"{source['source_id']!r}{owner}: {', '.join(source['reasons'])}"
