"""Models that keep what they are sent, the stores, and the four ways to ask a LlamaIndex engine."""

import asyncio
import hashlib
import json
import uuid
from collections.abc import Callable

import chromadb
import faiss
from ambitgate.llama_index import ReleaseStamp, guard, stamp
from corpus import EDITED, PAGES, SHORT, records
from llama_index.core import MockEmbedding, SimpleDirectoryReader, StorageContext, VectorStoreIndex
from llama_index.core.base.llms.types import TextBlock, ToolCallBlock
from llama_index.core.llms import (
    ChatMessage,
    ChatResponse,
    CompletionResponse,
    CustomLLM,
    LLMMetadata,
)
from llama_index.core.llms.function_calling import FunctionCallingLLM
from llama_index.core.node_parser import SentenceSplitter
from llama_index.core.postprocessor.types import BaseNodePostprocessor
from llama_index.core.tools import ToolSelection
from llama_index.vector_stores.chroma import ChromaVectorStore
from llama_index.vector_stores.faiss import FaissVectorStore
from llama_index.vector_stores.postgres import PGVectorStore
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


class Caller(FunctionCallingLLM):
    """Calls its first tool once for each question, with arguments that quote all that it saw."""

    prompts: list = []  # noqa: RUF012
    reply: str | Callable[[str], str] = "an answer"
    hands_to: str | None = None
    choose: Callable | None = None
    script: list = []  # noqa: RUF012
    """If there is one, each item is the calls of one response: (name, arguments) pairs."""

    @property
    def metadata(self):
        return LLMMetadata(
            context_window=100_000, is_chat_model=True, is_function_calling_model=True
        )

    def chat(self, messages, tools=(), **kwargs):
        _check_as_a_provider_does(messages)
        received = json.dumps([it.model_dump(mode="json") for it in messages], ensure_ascii=False)
        self.prompts.append(received)
        text = self.reply(received) if callable(self.reply) else self.reply
        if self.script:
            calls = self.script.pop(0)
        elif self.choose:
            calls = self.choose(messages)
        elif self.hands_to:
            calls = [("handoff", {"to_agent": self.hands_to, "reason": text})]
        elif tools and (messages[-1].role == "user" or "is now handling" in messages[-1].content):
            calls = [(tools[0].metadata.name, {"input": text})]
        else:
            calls = []
        blocks = [
            ToolCallBlock(tool_call_id=uuid.uuid4().hex, tool_name=name, tool_kwargs=arguments)
            for name, arguments in calls
        ]
        message = ChatMessage(role="assistant", blocks=blocks or [TextBlock(text=text)])
        return ChatResponse(message=message, delta=message.content)

    async def achat(self, messages, **kwargs):
        return self.chat(messages, **kwargs)

    async def astream_chat(self, messages, **kwargs):
        async def responses():
            yield self.chat(messages, **kwargs)

        return responses()

    def _prepare_chat_with_tools(self, tools, user_msg=None, chat_history=None, **kwargs):
        return {"messages": [*(chat_history or ()), *filter(None, [user_msg])], "tools": tools}

    def get_tool_calls_from_response(self, response, **kwargs):
        return [
            ToolSelection(
                tool_id=it.tool_call_id, tool_name=it.tool_name, tool_kwargs=it.tool_kwargs
            )
            for it in response.message.blocks
            if isinstance(it, ToolCallBlock)
        ]

    def complete(self, *args, **kwargs):
        raise NotImplementedError

    acomplete = stream_chat = stream_complete = astream_complete = complete


def _check_as_a_provider_does(messages):
    blocks = (block for it in messages for block in it.blocks)
    calls = [it.tool_call_id for it in blocks if isinstance(it, ToolCallBlock)]
    results = [it.additional_kwargs["tool_call_id"] for it in messages if it.role == "tool"]
    assert sorted(calls) == sorted(results)


def quoting(prompt):
    """A reply that quotes the last line of each page that it saw."""
    lines = (text.splitlines()[-1] for text in {*PAGES.values(), *EDITED.values()})
    return " ".join(sorted(line for line in lines if line in prompt)) or "nothing"


def reacting(reply, tool="retriever_tool"):
    """The replies of a ReAct model that calls `tool` once for each question."""

    def react(prompt):
        text = reply(prompt)
        if prompt.rpartition("\nuser: ")[2].startswith("Observation"):
            return f"Thought: I know.\nAnswer: {text}"
        return f'Thought: {text}\nAction: {tool}\nAction Input: {{"input": "rules"}}'

    return react


class Hosted(BaseNodePostprocessor):
    """A reranker that posts text to a service, with no LlamaIndex model in it."""

    send: Callable

    def _postprocess_nodes(self, nodes, query_bundle=None):
        self.send(" ".join(it.text for it in nodes))
        return nodes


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
    if kind.startswith("postgres:"):
        urls = (kind.replace("postgres:", f"postgresql+{it}:") for it in ("psycopg2", "asyncpg"))
        return PGVectorStore(*urls, embed_dim=2)
    return FaissVectorStore(faiss.IndexFlatL2(2)) if kind == "faiss" else None


def load(pages=SHORT):
    return SimpleDirectoryReader(input_files=[f"docs/{page}" for page in pages]).load_data()


def index_of(gate, kind="memory", pages=SHORT, embedding=None):
    storage = StorageContext.from_defaults(vector_store=vector_store(kind))
    return VectorStoreIndex.from_documents(
        stamp(load(pages), "docs", gate.release),
        storage,
        embed_model=embedding or Embedding(),
        transformations=[SentenceSplitter(), ReleaseStamp(gate.release)],
    )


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
