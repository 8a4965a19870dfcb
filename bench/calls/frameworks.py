"""The LangChain and LlamaIndex helpers, on the frameworks' own stores and mock models."""

import asyncio
from collections.abc import Callable
from functools import cache, partial
from types import ModuleType
from typing import Any

from ambitgate import langchain, llama_index
from langchain_core.documents import Document
from langchain_core.embeddings import FakeEmbeddings
from langchain_core.language_models import FakeListChatModel
from langchain_core.vectorstores import InMemoryVectorStore
from langchain_text_splitters import RecursiveCharacterTextSplitter
from llama_index.core import MockEmbedding, VectorStoreIndex
from llama_index.core.llms import LLMMetadata, MockLLM
from llama_index.core.query_engine import RetrieverQueryEngine
from llama_index.core.schema import TextNode

from .library import gate_of
from .site import Site
from .stores import releases, timed_sync
from .table import Cell, timed


class Pipeline:
    """A store of a site's documents, and an engine that sends all that it retrieves to a model."""

    helpers: ModuleType
    load: Callable[[], list[Any]]
    index: Callable[[list[Any]], Any]
    engine_of: Callable[[Any], Any]

    def __init__(self, site: Site) -> None:
        self.gate, self.root, self.top = gate_of(site), site.folder / "docs", site.size.candidates
        files = [self.root / source for source in site.sources[: site.size.embedded]]
        self.texts = {str(file): file.read_text()[-500:] for file in files}
        self.releases = releases(site)
        self.store, self.store_to_sync = (self.index(self.stamped()) for _ in range(2))
        self.engine = self.engine_of(self.store)

    def stamped(self) -> Any:
        return self.helpers.stamp(self.load(), self.root, self.gate.release)

    def guarded(self) -> Any:
        return self.helpers.guard(self.engine, self.gate)


class LangChain(Pipeline):
    helpers = langchain

    def load(self) -> list[Document]:
        return [Document(text, metadata={"source": file}) for file, text in self.texts.items()]

    def index(self, documents: list[Document]) -> InMemoryVectorStore:
        return InMemoryVectorStore.from_documents(documents, FakeEmbeddings(size=8))

    def engine_of(self, store: InMemoryVectorStore) -> Any:
        def join(documents: list[Document]) -> str:
            return "\n\n".join(document.page_content for document in documents)

        retriever = store.as_retriever(search_kwargs={"k": self.top})
        return retriever | join | FakeListChatModel(responses=["an answer"])

    def ask(self, engine: Any, prefix: str = "") -> Callable[[], Any]:
        return partial(getattr(engine, f"{prefix}invoke"), "question")

    def filtered(self) -> Any:
        options = {"search_kwargs": {"k": self.top}}
        return langchain.filtered(self.store, self.gate.release, **options).invoke("question")


class Roomy(MockLLM):
    @property
    def metadata(self) -> LLMMetadata:
        return LLMMetadata(context_window=10**7, num_output=1)


class LlamaIndex(Pipeline):
    helpers = llama_index

    def load(self) -> list[TextNode]:
        return [TextNode(text=it, metadata={"file_path": file}) for file, it in self.texts.items()]

    def index(self, nodes: list[TextNode]) -> VectorStoreIndex:
        return VectorStoreIndex(nodes, embed_model=MockEmbedding(embed_dim=8))

    def engine_of(self, index: VectorStoreIndex) -> Any:
        retriever = index.as_retriever(similarity_top_k=self.top)
        return RetrieverQueryEngine.from_args(retriever, Roomy(max_tokens=1))

    def ask(self, engine: Any, prefix: str = "") -> Callable[[], Any]:
        return partial(getattr(engine, f"{prefix}query"), "question")

    def filtered(self) -> Any:
        options = {"similarity_top_k": self.top}
        return llama_index.filtered(self.store, self.gate.release, **options).retrieve("question")


def _awaited(it: Any) -> float:
    ask = it.ask(it.guarded(), "a")
    return timed(lambda: asyncio.run(ask()))


def _index_keys(it: Any) -> float:
    documents = it.stamped()
    return timed(lambda: [langchain.index_key(document) for document in documents])


def _stamping(it: Any) -> float:
    documents, splitter = it.stamped(), RecursiveCharacterTextSplitter()
    return timed(lambda: langchain.stamping(splitter).split_documents(documents))


def _release_stamp(it: Any) -> float:
    nodes = llama_index.stamp(it.load(), it.root)

    def as_a_pipeline_does() -> None:
        step = llama_index.ReleaseStamp(it.gate.release)
        step.to_dict()
        assert len(step(nodes)) == len(nodes)

    return timed(as_a_pipeline_does)


# A row starts with the name of the helper that it stands for.
OF_BOTH: dict[str, Callable[[Any], float]] = {
    "filtered(...) retrieves": lambda it: timed(it.filtered),
    "guard": lambda it: timed(it.guarded),
    "guard(...) answers": lambda it: timed(it.ask(it.guarded())),
    "guard(...) answers, awaited": _awaited,
    "guard(...) left out": lambda it: timed(it.ask(it.engine)),
    "stamp": lambda it: timed(partial(it.helpers.stamp, it.load(), it.root, it.gate.release)),
    "sync": lambda it: timed_sync(
        partial(it.helpers.sync, it.store_to_sync), it.releases, len(it.texts)
    ),
}
OF_ONE: dict[type[Pipeline], dict[str, Callable[[Any], float]]] = {
    LangChain: {
        "index_key": _index_keys,
        "stamping(...) splits": _stamping,
        "ungated": lambda it: timed(partial(langchain.ungated, it.engine.last)),
    },
    LlamaIndex: {
        "ReleaseStamp": _release_stamp,
        "ungated": lambda it: timed(partial(llama_index.ungated, it.engine)),
    },
}


def cells() -> list[Cell]:
    pipeline_of = cache(lambda kind, site: kind(site))

    def cell(kind: Any, row: str, run: Callable[[Any], float]) -> Cell:
        name = f"{kind.helpers.__name__}.{row.partition('(')[0]}"
        covers = (name, f"{name}.to_dict") if run is _release_stamp else (name,)
        return Cell(row, kind.__name__, covers, lambda site: run(pipeline_of(kind, site)))

    return [cell(kind, *it) for kind, own in OF_ONE.items() for it in (OF_BOTH | own).items()]
