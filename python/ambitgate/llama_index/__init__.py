"""LlamaIndex, gated.

>>> index = VectorStoreIndex(stamp(nodes, snapshot, gate.release))
>>> chat = guard(index.as_chat_engine(), gate)
"""

from ._filtered import filtered
from ._guard import guard
from ._ingest import ReleaseStamp, stamp
from ._marks import ungated
from ._stores import sync

__all__ = ["ReleaseStamp", "filtered", "guard", "stamp", "sync", "ungated"]
