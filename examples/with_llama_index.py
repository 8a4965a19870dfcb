"""A LlamaIndex chat on Chroma, gated, through an edit and a new release. It runs offline.

pip install '.[llama-index]' llama-index-readers-file llama-index-vector-stores-chroma
"""

import logging
import re
from typing import Any

import ambitgate
import chromadb
import scratch
from ambitgate.llama_index import guard, stamp, sync
from chromadb.config import Settings
from llama_index.core import MockEmbedding, SimpleDirectoryReader, VectorStoreIndex
from llama_index.core.llms import CompletionResponse, MockLLM
from llama_index.core.node_parser import SentenceSplitter
from llama_index.vector_stores.chroma import ChromaVectorStore

# Otherwise one of LlamaIndex's readers turns on INFO for everything.
logging.basicConfig(level=logging.WARNING, format="%(levelname)s: %(message)s")


class Quoting(MockLLM):
    """Answers with each figure for leave that it was sent, in a chunk or in the history."""

    def complete(self, prompt: str, formatted: bool = False, **kwargs: Any) -> CompletionResponse:
        figures = sorted(set(re.findall(r"Everyone has \d+ days", prompt)))
        return CompletionResponse(text=" and ".join(figures) or "How much leave?")


def ingest(**files: Any) -> None:
    sources = ambitgate.Snapshot("handbook")
    nodes = SentenceSplitter()(SimpleDirectoryReader(**files).load_data())
    nodes = stamp(nodes, sources, gate.release)
    index.insert_nodes(nodes)
    print("Chunks embedded:", len(nodes))


def ask() -> None:
    try:
        print("PASS:", chat.chat("How much leave do I have?"))
    except ambitgate.Denied as denied:
        print(denied.reason)


with scratch.handbook():
    gate = ambitgate.Gate(manifest="release", key="docs.pub")
    chroma = chromadb.EphemeralClient(Settings(anonymized_telemetry=False))
    store = ChromaVectorStore(chroma.create_collection("handbook", embedding_function=None))
    index = VectorStoreIndex.from_vector_store(store, MockEmbedding(embed_dim=8))
    chat = guard(index.as_chat_engine(llm=Quoting(max_tokens=None), similarity_top_k=10), gate)

    ingest(input_dir="handbook", recursive=True)
    ask()

    scratch.change_the_leave_policy()
    ask()

    report = sync(index, gate.release)
    print(f"Synced: {report['restamp']} re-stamped, {report['delete']} deleted")
    ingest(input_files=[f"handbook/{source}" for source in report["reingest"] + report["add"]])
    ask()  # The first answer quotes the old page, so it is withheld.

    scratch.replay()
