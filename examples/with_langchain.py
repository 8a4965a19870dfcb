"""LangChain and Qdrant, gated, through an edit and a new release. It runs offline.

pip install '.[langchain]' langchain-qdrant
"""

from collections.abc import Iterable
from pathlib import Path

import ambitgate
import scratch
from ambitgate.langchain import guard, stamp, sync
from langchain_core.documents import Document
from langchain_core.embeddings import DeterministicFakeEmbedding
from langchain_core.language_models import ParrotFakeChatModel
from langchain_core.output_parsers import StrOutputParser
from langchain_core.prompts import ChatPromptTemplate
from langchain_core.runnables import RunnableParallel, RunnablePassthrough
from langchain_qdrant import QdrantVectorStore
from qdrant_client import QdrantClient, models

QUESTION = "How much leave do I have?"
embedded: list[str] = []


class CountedEmbedding(DeterministicFakeEmbedding):
    def embed_documents(self, texts: list[str]) -> list[list[float]]:
        embedded.extend(texts)
        return super().embed_documents(texts)


def ingest(files: Iterable[Path]) -> None:
    embedded.clear()
    sources = ambitgate.Snapshot("handbook")
    documents = [Document(file.read_text(), metadata={"source": str(file)}) for file in files]
    store.add_documents(stamp(documents, sources, gate.release))
    print("Chunks embedded:", len(embedded))


def join(documents: list[Document]) -> str:
    return "\n\n".join(document.page_content for document in documents)


def ask() -> None:
    try:
        answer = chain.invoke(QUESTION)
    except ambitgate.Denied as denied:
        print(denied.reason)
    else:
        # The mock model repeats its prompt.
        print("PASS:", next(line for line in answer.splitlines() if "paid leave" in line))


with scratch.handbook():
    gate = ambitgate.Gate(manifest="release", key="docs.pub")
    qdrant = QdrantClient(":memory:")
    qdrant.create_collection(
        "handbook", models.VectorParams(size=8, distance=models.Distance.COSINE)
    )
    store = QdrantVectorStore(qdrant, "handbook", CountedEmbedding(size=8))
    retriever = store.as_retriever(search_kwargs={"k": 10})
    chain = guard(
        RunnableParallel[str](context=retriever | join, question=RunnablePassthrough())
        | ChatPromptTemplate.from_template("{context}\n\nQuestion: {question}")
        | ParrotFakeChatModel()
        | StrOutputParser(),
        gate,
    )

    ingest(Path("handbook").rglob("*.md"))
    ask()

    scratch.change_the_leave_policy()
    ask()

    report = sync(store, gate.release)
    print(f"Synced: {report['restamp']} re-stamped, {report['delete']} deleted")
    ingest(Path("handbook", source) for source in report["reingest"] + report["add"])
    ask()

    scratch.replay()
