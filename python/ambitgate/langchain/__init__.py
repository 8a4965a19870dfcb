"""LangChain, gated.

>>> store.add_documents(stamp(chunks, "handbook", gate.release))
>>> chain = guard(chain, gate)
"""

from ._guard import guard, ungated
from ._ingest import index_key, stamp
from ._stores import filtered, sync

__all__ = ["filtered", "guard", "index_key", "stamp", "sync", "ungated"]
