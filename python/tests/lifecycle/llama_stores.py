"""LlamaIndex's stores, each filled as its own tutorial shows."""

import faiss
from ambitgate import Snapshot
from ambitgate.llama_index import ReleaseStamp, filtered, stamp, sync
from llama_index.core import SimpleDirectoryReader, StorageContext, VectorStoreIndex
from llama_index.core.node_parser import HierarchicalNodeParser, SentenceSplitter, get_leaf_nodes
from llama_index.core.retrievers import AutoMergingRetriever, BaseRetriever
from llama_index.retrievers.bm25 import BM25Retriever
from llama_index.vector_stores.faiss import FaissVectorStore
from llama_kit import Embedding, vector_store


class Memory:
    def __init__(self, site):
        self.site, self.release = site, site.gate.release
        self.storage = StorageContext.from_defaults(vector_store=self.vector_store())
        self.index = VectorStoreIndex(
            [],
            storage_context=self.storage,
            embed_model=Embedding(),
            transformations=[SentenceSplitter(), ReleaseStamp(self.release)],
        )

    def vector_store(self):
        return None

    def ingest(self, files):
        sources = Snapshot("docs")
        self.add(SimpleDirectoryReader(input_files=files).load_data(), sources)

    def add(self, documents, sources):
        for document in stamp(documents, sources, self.release):
            self.index.insert(document)

    def sync(self, **options):
        return sync(self.index, self.release, **options)

    def retriever(self):
        if self.site.filtered:
            return filtered(self.index, self.release, similarity_top_k=20)
        return self.index.as_retriever(similarity_top_k=20)


class Chroma(Memory):
    def vector_store(self):
        return vector_store("chroma")


class Qdrant(Memory):
    def vector_store(self):
        return vector_store("qdrant")


class Faiss(Memory):
    def vector_store(self):
        return vector_store("faiss")


class FaissHnsw(Memory):
    """It can delete nothing, so every version stays in it."""

    def vector_store(self):
        return FaissVectorStore(faiss.IndexHNSWFlat(2, 32))

    def sync(self, **options):
        return None


class Postgres(Memory):
    def vector_store(self):
        store = vector_store(self.site.postgres())
        self.site.on_the_loop(store.close)
        return store


class AutoMerging(Chroma):
    def add(self, documents, sources):
        parser = HierarchicalNodeParser.from_defaults(chunk_sizes=[1024, 512], chunk_overlap=0)
        nodes = stamp(parser(documents), sources, self.release)
        self.storage.docstore.add_documents(nodes)
        self.index.insert_nodes(get_leaf_nodes(nodes))

    def retriever(self):
        merging = AutoMergingRetriever(self.index.as_retriever(similarity_top_k=20), self.storage)
        return filtered(merging, self.release) if self.site.filtered else merging


class Bm25(Memory):
    """It is built anew from the docstore after each ingestion, which is never synced."""

    def add(self, documents, sources):
        super().add(documents, sources)
        keywords = BM25Retriever.from_defaults(docstore=self.index.docstore, similarity_top_k=6)
        self.latest = filtered(keywords, self.release)

    def sync(self, **options):
        return None

    def retriever(self):
        store = self

        class Latest(BaseRetriever):
            def _retrieve(self, query_bundle):
                return store.latest.retrieve(query_bundle)

        return Latest()
