"""A model that keeps what it is sent, the stores, and the four ways to ask a LlamaIndex engine."""

import asyncio
import hashlib
import uuid
from collections.abc import Callable

import chromadb
from ambitgate.llama_index import guard, stamp
from corpus import SHORT, records
from llama_index.core import MockEmbedding, SimpleDirectoryReader, StorageContext, VectorStoreIndex
from llama_index.core.llms import CompletionResponse, CustomLLM, LLMMetadata
from llama_index.vector_stores.chroma import ChromaVectorStore
from llama_index.vector_stores.qdrant import QdrantVectorStore
from qdrant_client import AsyncQdrantClient, QdrantClient

STORES = ["memory", "chroma", "qdrant"]
MODES = ["sync", "async", "stream", "async stream"]


class Model(CustomLLM):
    prompts: list = []  # noqa: RUF012
    reply: str | Callable[[str], str] = "an answer"
    window: int = 8000
    is_chat: bool = False

    @property
    def metadata(self):
        return LLMMetadata(context_window=self.window, num_output=16, is_chat_model=self.is_chat)

    def complete(self, prompt, formatted=False, **kwargs):
        return CompletionResponse(text=self.answer(prompt))

    def stream_complete(self, prompt, formatted=False, **kwargs):
        text = self.answer(prompt)
        yield CompletionResponse(text=text, delta=text)

    def answer(self, prompt):
        self.prompts.append(prompt)
        return self.reply(prompt) if callable(self.reply) else self.reply


class Embedding(MockEmbedding):
    texts: list = []  # noqa: RUF012

    def __init__(self):
        super().__init__(embed_dim=2)

    def _get_text_embedding(self, text):
        self.texts.append(text)
        return super()._get_text_embedding(text)

    def to_dict(self, **kwargs):
        """The pipeline's cache key."""
        return {}


def vector_store(kind):
    if kind == "chroma":
        client = chromadb.EphemeralClient()
        return ChromaVectorStore(
            client.create_collection(uuid.uuid4().hex, embedding_function=None)
        )
    if kind == "qdrant":
        client, aclient = QdrantClient(":memory:"), AsyncQdrantClient(":memory:")
        # In memory, each client would otherwise have a database of its own.
        aclient._client.collections = client._client.collections
        return QdrantVectorStore("chunks", client, aclient)
    return None


def load(pages=SHORT):
    return SimpleDirectoryReader(input_files=[f"docs/{page}" for page in pages]).load_data()


def index_of(gate, kind="memory", pages=SHORT, embedding=None):
    storage = StorageContext.from_defaults(vector_store=vector_store(kind))
    documents = stamp(load(pages), "docs", gate.release)
    return VectorStoreIndex.from_documents(documents, storage, embed_model=embedding or Embedding())


def engine_of(index, gate, model, mode="sync", guarding=None, **options):
    options = {"similarity_top_k": 20, "streaming": "stream" in mode, **options}
    return guard(index.as_query_engine(model, **options), gate, **(guarding or {}))


def ask(engine, mode="sync", question="What are the rules?"):
    async def asynchronously():
        response = await engine.aquery(question)
        return await response.get_response() if "stream" in mode else response

    return str(asyncio.run(asynchronously()) if "async" in mode else engine.query(question))


def recorded_as_sent(model):
    sent = [hashlib.sha256(prompt.encode()).hexdigest() for prompt in model.prompts]
    return sent and sorted(sent) == sorted(it["context_sha256"] for it in records("assembly"))
