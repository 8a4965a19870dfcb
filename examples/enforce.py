"""The gate with no framework. It needs only `pip install .`"""

import os
from pathlib import Path

import ambitgate
import scratch

with scratch.handbook():
    os.environ.update(
        CONTEXT_GOVERNANCE_MANIFEST="release/manifest.json",
        CONTEXT_GOVERNANCE_SIGNATURE="release/manifest.sigstore.json",
        CONTEXT_GOVERNANCE_VERIFY_KEY="docs.pub",
        VERIFIED_CONTEXT_GOVERNANCE_VERIFY_TIMEOUT_SECONDS="10",
        AMBITGATE_KEY_ONLY="1",  # This release was signed offline, with no transparency log.
    )

    # At ingestion: keep a stamp with each chunk.
    page = Path("handbook/people/leave.md")
    text = page.read_text()
    stamp = ambitgate.stamp(page, "handbook", ambitgate.Release("release"))

    # For each request: gate all that was retrieved, and record the prompt before it is sent.
    candidates = [ambitgate.candidate("leave#0", stamp)]
    decision = ambitgate.enforce("request-1", candidates)
    print("Before the edit:", decision["status"])
    if decision["status"] != "PASS":
        raise SystemExit(decision)
    prompt = f"{text}\nHow much leave do I have?"
    ambitgate.record_assembly(decision["evidence"]["id"], ["leave#0"], prompt)

    scratch.change_the_leave_policy()
    decision = ambitgate.enforce("request-2", candidates)
    print("After the edit:", decision["status"], decision["denied"])

    scratch.replay()
