"""What a guard adds to an answer of 20 chunks: with digests, and with signatures too."""

import itertools
import os
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import ambitgate
from ambitgate import langchain, llama_index
from calls.frameworks import Roomy
from harness import medians, report, seconds
from langchain_core.documents import Document
from langchain_core.language_models import FakeListChatModel
from langchain_core.retrievers import BaseRetriever
from llama_index.core import Settings, retrievers
from llama_index.core.query_engine import RetrieverQueryEngine
from llama_index.core.schema import NodeWithScore, TextNode

PAGES, CHUNKS, WORDS = 1000, 20, 120
TARGET = 1e-3


class LangChain:
    helpers, method = langchain, "invoke"

    @staticmethod
    def chunk(text: str, page: str) -> Document:
        return Document(text, metadata={"source": page})

    @staticmethod
    def pipeline(results: Iterator[list[Document]]) -> Any:
        class Retriever(BaseRetriever):
            def _get_relevant_documents(self, query: str, *, run_manager: Any) -> list[Document]:
                return next(results)

        def join(documents: list[Document]) -> str:
            return "\n\n".join(document.page_content for document in documents)

        return Retriever() | join | FakeListChatModel(responses=["an answer"])


class LlamaIndex:
    helpers, method = llama_index, "query"

    @staticmethod
    def chunk(text: str, page: str) -> TextNode:
        return TextNode(text=text, metadata={"file_path": page})

    @staticmethod
    def pipeline(results: Iterator[list[TextNode]]) -> Any:
        class Retriever(retrievers.BaseRetriever):
            def _retrieve(self, query_bundle: Any) -> list[NodeWithScore]:
                return [NodeWithScore(node=node) for node in next(results)]

        # Counting real tokens would take far longer than what is to be measured.
        Settings.tokenizer = str.split
        return RetrieverQueryEngine.from_args(Retriever(), Roomy(max_tokens=1))


def compare(folder: Path, rounds: int) -> None:
    for name in [it for it in os.environ if it.startswith("CONTEXT_GOVERNANCE_")]:
        del os.environ[name]
    folder.mkdir()
    for name in ("docs", "ingest"):
        ambitgate.keygen(folder / name, password="")
    pages = [ambitgate.Source(f"page-{n}", f"Page {n}.", owner="docs") for n in range(PAGES)]
    gates = {}
    for name, named in {"digests": None, "signatures": folder / "ingest.pub"}.items():
        dates: dict[str, Any] = {"reviewed": "2020-01-01", "max_age": "36500d"}
        key = folder / "docs.key"
        ambitgate.build(pages, folder / name, key=key, password="", ingestion_key=named, **dates)
        gates[name] = ambitgate.Gate(manifest=folder / name, key=folder / "docs.pub")
    signer = ambitgate.IngestionKey(folder / "ingest.key", password="")
    for framework in (LangChain, LlamaIndex):
        _compare(framework, ambitgate.Snapshot(pages), gates, signer, rounds)


def _compare(framework: Any, pages: Any, gates: dict[str, Any], signer: Any, rounds: int) -> None:
    numbers = itertools.count()

    def answering(gate: Any, key: Any, retrievals: int, guarded: bool = True) -> Callable[[], Any]:
        def retrieval() -> Any:
            chunks = [
                framework.chunk(_text(framework.__name__, n), f"page-{n % PAGES}")
                for n in itertools.islice(numbers, CHUNKS)
            ]
            return framework.helpers.stamp(chunks, pages, gate.release, key=key)

        pipeline = framework.pipeline(itertools.cycle([retrieval() for _ in range(retrievals)]))
        pipeline = framework.helpers.guard(pipeline, gate) if guarded else pipeline
        return lambda: getattr(pipeline, framework.method)("question")

    rivals = {
        "plain": answering(gates["digests"], None, 1, guarded=False),
        "digests": answering(gates["digests"], None, 1),
        "signatures that it has seen": answering(gates["signatures"], signer, 1),
        "signatures at first sight": answering(gates["signatures"], signer, rounds + 1),
    }
    took = medians(rivals, rounds)
    plain = took.pop("plain")
    for checked, guarded in took.items():
        what = f"Added by the guard to a {framework.__name__} answer of {CHUNKS} chunks: {checked}"
        added = guarded - plain
        if (framework, checked) == (LangChain, "digests"):
            other = f"target: {seconds(TARGET)}; the answer unguarded: {seconds(plain)}"
            report(what, seconds(added), other, added / TARGET, at_most=1)
        else:
            report(what, seconds(added), f"the answer unguarded: {seconds(plain)}", added / plain)


def _text(prefix: str, chunk: int) -> str:
    """About 800 characters, which no other chunk has."""
    return " ".join([prefix, *(f"w{(chunk * WORDS + n) * 7919 % 99991}" for n in range(WORDS))])
