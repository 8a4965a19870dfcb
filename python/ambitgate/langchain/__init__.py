"""LangChain and LangGraph, gated.

>>> store.add_documents(stamp(chunks, sources, gate.release))
>>> agent = guard(create_agent(model, [search]), gate)
"""

from .._answers import WITHHELD
from ._filter import filtered
from ._guard import guard
from ._ingest import index_key, stamp, stamping
from ._stores import sync
from ._ungated import ungated

__all__ = ["WITHHELD", "filtered", "guard", "index_key", "stamp", "stamping", "sync", "ungated"]
