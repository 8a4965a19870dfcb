"""Admission control for AI agents: what they may be told, and what they may reach.

>>> gate = ambitgate.Gate(manifest="release", key="docs.pub")
>>> admitted = gate.admit(request_id, candidates)  # raises Denied unless PASS
>>> admitted.record_assembly(chunk_ids, prompt)  # before each model call
"""

import os

from . import _native
from ._authoring import Source, activate, build, keygen, sign
from ._errors import Denied, Error
from ._gate import Admitted, Gate, aenforce, arecord_assembly, enforce, record_assembly
from ._lease import Lease, Verdict
from ._native import IngestionKey
from ._release import Release, candidate, chunk_text
from ._stamp import Snapshot, stamp

__version__ = _native.VERSION
__all__ = [
    "Admitted",
    "Denied",
    "Error",
    "Gate",
    "IngestionKey",
    "Lease",
    "Release",
    "Snapshot",
    "Source",
    "Verdict",
    "activate",
    "aenforce",
    "arecord_assembly",
    "build",
    "candidate",
    "chunk_text",
    "enforce",
    "keygen",
    "record_assembly",
    "sign",
    "stamp",
]

os.register_at_fork(
    before=_native.before_fork,
    after_in_parent=_native.after_fork,
    after_in_child=_native.after_fork,
)
