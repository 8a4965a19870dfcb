"""The pipelines that people build with LlamaIndex."""

from ambitgate.llama_index import guard
from llama_index.core.query_engine import RetrieverQueryEngine
from llama_kit import Model

from lifecycle.harness import Row
from lifecycle.llama_stores import Chroma, Qdrant


def query_engine(site, store):
    engine = RetrieverQueryEngine.from_args(store.retriever(), Model(reply=site.reply))
    engine = guard(engine, site.gate)
    return lambda question: str(engine.query(question))


ROWS = [
    Row(query_engine, Chroma, filtered=False),
    Row(query_engine, Qdrant, filtered=False),
]
