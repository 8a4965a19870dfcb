"""LangChain's stores, and the retrievers that keep their own documents."""

from pathlib import Path

import langchain_postgres
from ambitgate import Snapshot
from ambitgate.langchain import filtered, stamp, sync
from langchain_classic.retrievers import EnsembleRetriever, ParentDocumentRetriever
from langchain_community.retrievers import BM25Retriever
from langchain_core.documents import Document
from langchain_core.stores import InMemoryStore
from langchain_kit import Embedding, store_of
from langchain_text_splitters import RecursiveCharacterTextSplitter

K = 20


class Vectors:
    def __init__(self, site):
        self.site = site
        self.store = self.open()

    def open(self):
        return store_of(type(self).__name__.lower())

    def ingest(self, files):
        sources = Snapshot("docs")
        documents = [Document(Path(it).read_text(), metadata={"source": it}) for it in files]
        self.add(stamp(documents, sources, self.site.gate.release))

    def add(self, documents):
        self.store.add_documents(documents)

    def sync(self, **options):
        return sync(self.store, self.site.gate.release, **options)

    def unfiltered(self):
        return self.store.as_retriever(search_kwargs={"k": K})

    def retriever(self):
        plain = self.unfiltered()
        return filtered(plain, self.site.gate.release) if self.site.filtered else plain


class Chroma(Vectors):
    pass


class Qdrant(Vectors):
    pass


class Faiss(Vectors):
    pass


class PGVector(Vectors):
    def open(self):
        store = langchain_postgres.PGVector(Embedding(), connection=self.url("psycopg"))
        self.site.stack.callback(store._engine.dispose)
        return store

    def url(self, driver):
        return self.site.postgres().replace("postgres://", f"postgresql+{driver}://")


class PGVectorStore(PGVector):
    def open(self):
        engine = langchain_postgres.PGEngine.from_connection_string(self.url("asyncpg"))
        self.site.stack.callback(lambda: engine._run_as_sync(engine._pool.dispose()))
        engine.init_vectorstore_table("Chunks", vector_size=4)
        return langchain_postgres.PGVectorStore.create_sync(engine, Embedding(), "Chunks")


class Parents(Vectors):
    def open(self):
        return ParentDocumentRetriever(
            vectorstore=store_of("chroma"),
            docstore=InMemoryStore(),
            child_splitter=RecursiveCharacterTextSplitter(chunk_size=30, chunk_overlap=0),
            search_kwargs={"k": K},
        )

    def unfiltered(self):
        return self.store


class Bm25(Vectors):
    """It cannot be synced, so it keeps every version that it has been given."""

    def open(self):
        self.documents = []
        return BM25Retriever.from_texts(["nothing yet"], k=K)

    def add(self, documents):
        self.documents += documents
        rebuilt = BM25Retriever.from_documents(self.documents)
        self.store.docs, self.store.vectorizer = rebuilt.docs, rebuilt.vectorizer

    def sync(self, **options):
        return None

    def unfiltered(self):
        return self.store


class Hybrid(Bm25):
    def open(self):
        self.vectors = store_of("faiss")
        return super().open()

    def add(self, documents):
        super().add(documents)
        self.vectors.add_documents(documents)

    def unfiltered(self):
        vectors = self.vectors.as_retriever(search_kwargs={"k": K})
        return EnsembleRetriever(retrievers=[self.store, vectors])
