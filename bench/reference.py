"""Loads the reference gate, a Python listing in outside data, to test and time ours against.

Run as a program, it answers one JSON request on each line of standard input.
"""

import functools
import json
import os
import sys
from datetime import datetime, tzinfo
from pathlib import Path
from types import ModuleType, SimpleNamespace
from typing import Any

DOCUMENT = "seeds/002_84e043641791c946.txt"


def load(shared: Path, manifest: Path, signature: Path, key: Path) -> Any:
    """The listing as a module, unchanged: it runs cosign for each request."""
    text = (shared / DOCUMENT).read_text(encoding="utf-8")
    listing = text[text.index("# File: ") : text.index("\nEnforcement and evidence")]
    settings = {
        "CONTEXT_GOVERNANCE_MANIFEST": str(manifest),
        "CONTEXT_GOVERNANCE_SIGNATURE": str(signature),
        "CONTEXT_GOVERNANCE_VERIFY_KEY": str(key),
        "VERIFIED_CONTEXT_GOVERNANCE_VERIFY_TIMEOUT_SECONDS": "120",
    }
    before = os.environ.copy()
    os.environ.update(settings)
    module = ModuleType("reference")
    try:
        exec(compile(listing, DOCUMENT, "exec"), module.__dict__)
    finally:
        os.environ.clear()
        os.environ.update(before)
    return module


def with_cosign(module: Any, cosign: Path | None) -> None:
    """Points the listing at this cosign, offline; with None, every signature counts as good."""
    real = module.subprocess

    def run(command: list[str], **options: Any) -> None:
        if cosign:
            real.run([cosign, *command[1:], "--insecure-ignore-tlog"], **options)

    module.subprocess = SimpleNamespace(run=run, SubprocessError=real.SubprocessError)


def _answer(shared: Path) -> None:
    @functools.cache
    def gate(manifest: str) -> Any:
        module = load(shared, Path(manifest), Path(manifest), Path())
        with_cosign(module, None)
        module.load_verified_manifest = functools.cache(module.load_verified_manifest)
        return module

    class Clock(datetime):
        reading: Any = None

        @classmethod
        def now(cls, tz: tzinfo | None = None) -> Any:
            return cls.reading

    for line in sys.stdin.buffer:
        request = json.loads(line)
        module = gate(request["manifest"])
        module.datetime = Clock
        Clock.reading = datetime.fromisoformat(request["now"].replace("Z", "+00:00"))
        try:
            answer = module.enforce(request["request_id"], request["candidates"])
        except Exception as crash:
            answer = {"status": "CRASH", "reason": repr(crash)}
        print(json.dumps(answer))


if __name__ == "__main__":
    _answer(Path(sys.argv[1]))
