"""LlamaIndex and Chroma, gated, through an edit and a new release. It runs offline.

pip install '.[llama-index]' llama-index-readers-file llama-index-vector-stores-chroma
"""

import ambitgate
import chromadb
import scratch
from ambitgate.llama_index import guard, stamp, sync
from chromadb.config import Settings
from llama_index.core import MockEmbedding, SimpleDirectoryReader, VectorStoreIndex
from llama_index.core.llms import MockLLM
from llama_index.vector_stores.chroma import ChromaVectorStore

QUESTION = "How much leave do I have?"
embedded: list[str] = []


class CountedEmbedding(MockEmbedding):
    def _get_text_embedding(self, text: str) -> list[float]:
        embedded.append(text)
        return super()._get_text_embedding(text)


def ingest(reader: SimpleDirectoryReader) -> None:
    embedded.clear()
    for document in stamp(reader.load_data(), "handbook", gate.release):
        index.insert(document)
    print("Chunks embedded:", len(embedded))


def ask() -> None:
    try:
        answer = engine.query(QUESTION)
    except ambitgate.Denied as denied:
        print(denied.reason)
    else:
        # The mock model repeats its prompt.
        print("PASS:", next(line for line in str(answer).splitlines() if "paid leave" in line))


with scratch.handbook():
    gate = ambitgate.Gate(manifest="release", key="docs.pub")
    chroma = chromadb.EphemeralClient(Settings(anonymized_telemetry=False))
    store = ChromaVectorStore(chroma.create_collection("handbook", embedding_function=None))
    index = VectorStoreIndex.from_vector_store(store, CountedEmbedding(embed_dim=8))
    engine = guard(index.as_query_engine(MockLLM(), similarity_top_k=10), gate)

    ingest(SimpleDirectoryReader("handbook", recursive=True))
    ask()

    scratch.change_the_leave_policy()
    ask()

    report = sync(index, gate.release)
    print(f"Synced: {report['restamp']} re-stamped, {report['delete']} deleted")
    changed = [f"handbook/{source}" for source in report["reingest"] + report["add"]]
    ingest(SimpleDirectoryReader(input_files=changed))
    ask()

    scratch.replay()
