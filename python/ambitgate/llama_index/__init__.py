"""LlamaIndex, gated.

>>> index = VectorStoreIndex.from_documents(stamp(documents, "handbook", gate.release))
>>> engine = guard(index.as_query_engine(), gate)
"""

from ._guard import guard
from ._ingest import ReleaseStamp, stamp
from ._stores import filtered, sync

__all__ = ["ReleaseStamp", "filtered", "guard", "stamp", "sync"]
