"""LlamaIndex's stores, each filled as its own tutorial shows."""

from ambitgate.llama_index import filtered, stamp, sync
from llama_index.core import SimpleDirectoryReader, StorageContext, VectorStoreIndex
from llama_kit import Embedding, vector_store


class Memory:
    def __init__(self, site):
        self.site = site
        self.storage = StorageContext.from_defaults(vector_store=self.vector_store())
        self.index = VectorStoreIndex([], storage_context=self.storage, embed_model=Embedding())

    def vector_store(self):
        return vector_store(type(self).__name__.lower())

    def ingest(self, files):
        documents = SimpleDirectoryReader(input_files=files).load_data()
        for document in stamp(documents, "docs", self.site.gate.release):
            self.index.insert(document)

    def sync(self, **options):
        return sync(self.index, self.site.gate.release, **options)

    def retriever(self):
        if self.site.filtered:
            return filtered(self.index, self.site.gate.release, similarity_top_k=20)
        return self.index.as_retriever(similarity_top_k=20)


class Chroma(Memory):
    pass


class Qdrant(Memory):
    pass
