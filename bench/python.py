"""`ambitgate.enforce` beside the reference listing and a bare append, and what a guard adds.

python3 bench/python.py [ROUNDS]    by default 200, for each figure
"""

import functools
import itertools
import os
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import reference
from harness import SHARED, medians, package, peer, report, seconds, use_the_frameworks
from releases import Release, release

SOURCES, CANDIDATES = 10_000, 20


def configured(folder: Path, signed: Release) -> Any:
    """The package with its optimised extension, configured as the listing is."""
    os.environ.update(
        AMBITGATE_HOME=str(folder / "home"),
        AMBITGATE_KEY_ONLY="1",
        AMBITGATE_STORE="",
        AMBITGATE_URL="",
        CONTEXT_GOVERNANCE_MANIFEST=str(signed.manifest),
        CONTEXT_GOVERNANCE_SIGNATURE=str(signed.signature),
        CONTEXT_GOVERNANCE_VERIFY_KEY=str(signed.key),
        VERIFIED_CONTEXT_GOVERNANCE_VERIFY_TIMEOUT_SECONDS="120",
    )
    return package(folder)


def main(rounds: int) -> None:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        signed = release(folder, SOURCES)
        ours = configured(folder, signed)
        listing = reference.load(SHARED, signed.manifest, signed.signature, signed.key)
        reference.with_cosign(listing, peer("cosign3") / "bin/cosign")
        cached = reference.load(SHARED, signed.manifest, signed.signature, signed.key)
        reference.with_cosign(cached, None)
        cached.load_verified_manifest = functools.cache(cached.load_verified_manifest)
        requests = itertools.cycle(signed.requests(1000, CANDIDATES))

        def enforcing(module: Any) -> Callable[[], Any]:
            def enforce() -> Any:
                decision = module.enforce("request", next(requests))
                assert decision["status"] == "PASS", decision
                return decision

            return enforce

        receipt = ours.Gate().call("journal/prove", evidence_id=enforcing(ours)()["evidence"]["id"])
        record = receipt["record"].encode()
        with open(folder / "bare", "ab", buffering=0) as file:

            def append() -> None:
                file.write(record)
                getattr(os, "fdatasync", os.fsync)(file.fileno())

            # The listings take their turns between bursts, so that all share the same noise.
            rivals = {"ours": enforcing(ours), "bare": append}
            bursts = [
                medians(rivals, rounds)
                | medians({"listing": enforcing(listing)}, 1)
                | medians({"cached": enforcing(cached)}, rounds)
                for _ in range(21)
            ]

        took, bare, theirs, warm = (sorted(burst[it] for burst in bursts)[10] for it in bursts[0])
        what = f"Python `enforce`, durable, {SOURCES:,} sources, {CANDIDATES} candidates"
        other = f"listing with cosign: {seconds(theirs)}"
        report(what, seconds(took), other, theirs / took, at_least=100)
        report(what, seconds(took), f"listing, manifest cached: {seconds(warm)}", warm / took)
        other = f"append and fdatasync of its {len(record):,} bytes: {seconds(bare)}"
        report(what, seconds(took), other, took / bare, at_most=2)

        import guards  # It imports the package that was made above.

        guards.compare(folder / "guards", rounds)


if __name__ == "__main__":
    use_the_frameworks()
    main(int(sys.argv[1]) if sys.argv[1:] else 200)
