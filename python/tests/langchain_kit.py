"""Mock models, real stores and small pipelines, for the tests of LangChain."""

import asyncio
import uuid
from collections.abc import Callable
from pathlib import Path

import chromadb
import faiss
from ambitgate import Snapshot
from ambitgate.langchain import stamp
from corpus import SHORT
from langchain_chroma import Chroma
from langchain_community.docstore.in_memory import InMemoryDocstore
from langchain_community.vectorstores import FAISS
from langchain_core.documents import Document
from langchain_core.embeddings import DeterministicFakeEmbedding
from langchain_core.language_models import LLM, BaseChatModel
from langchain_core.messages import AIMessage, AIMessageChunk, ToolMessage
from langchain_core.output_parsers import StrOutputParser
from langchain_core.outputs import ChatGeneration, ChatGenerationChunk, ChatResult
from langchain_core.prompts import PromptTemplate
from langchain_core.retrievers import BaseRetriever
from langchain_core.runnables import RunnablePassthrough
from langchain_core.tools import tool
from langchain_core.vectorstores import InMemoryVectorStore
from langchain_qdrant import QdrantVectorStore
from qdrant_client import QdrantClient, models

STORES = ["memory", "chroma", "qdrant", "faiss"]
MODES = ["sync", "async", "stream", "async stream"]


class Model(LLM):
    prompts: list = []  # noqa: RUF012
    reply: str = "an answer"
    _llm_type = "keeps its prompts"

    def _call(self, prompt, stop=None, run_manager=None, **kwargs):
        self.prompts.append(prompt)
        return self.reply


class Chat(BaseChatModel):
    """It calls its first tool for a question, and otherwise quotes all that it is sent.

    Like a provider, it refuses a tool call with no result and a result with no call.
    """

    received: list = []  # noqa: RUF012
    reply: Callable = lambda text: f"I read: {text}"
    arguments: Callable = lambda text: {"query": "rules"}

    @property
    def _llm_type(self):
        return "keeps what it receives"

    def bind_tools(self, tools, **kwargs):
        return self.bind(tools=[it.name for it in tools])

    def _generate(self, messages, stop=None, run_manager=None, tools=(), **kwargs):
        waiting = []
        for message in messages:
            if isinstance(message, ToolMessage):
                waiting.remove(message.tool_call_id)
            else:
                assert not waiting
                waiting = [it["id"] for it in getattr(message, "tool_calls", ())]
        assert not waiting
        text = "\n".join(f"{it.text}{getattr(it, 'tool_calls', '') or ''}" for it in messages)
        self.received.append(text)
        answer = AIMessage(self.reply(text))
        if tools and messages[-1].type == "human" and "thanks" not in messages[-1].text:
            call = {"name": tools[0], "args": self.arguments(text), "id": uuid.uuid4().hex}
            answer = AIMessage("", tool_calls=[call])
        return ChatResult(generations=[ChatGeneration(message=answer)])

    def _stream(self, messages, stop=None, run_manager=None, **kwargs):
        answer = self._generate(messages, **kwargs).generations[0].message
        yield ChatGenerationChunk(message=AIMessageChunk(answer.text[:3]))
        rest = AIMessageChunk(answer.text[3:], tool_calls=answer.tool_calls)
        yield ChatGenerationChunk(message=rest)


class Embedding(DeterministicFakeEmbedding):
    size: int = 4
    texts: list = []  # noqa: RUF012

    def embed_documents(self, texts):
        self.texts.extend(texts)
        return super().embed_documents(texts)


class Fixed(BaseRetriever):
    documents: list

    def _get_relevant_documents(self, query):
        return self.documents


def load(pages=SHORT):
    files = [Path("docs", page) for page in pages]
    return [Document(it.read_text(), metadata={"source": str(it)}) for it in files]


def stamped(gate, pages=SHORT):
    sources = Snapshot("docs")
    return stamp(load(pages), sources, gate.release)


def store_of(kind, documents=()):
    if kind == "chroma":
        store = Chroma(uuid.uuid4().hex, Embedding(), client=chromadb.EphemeralClient())
    elif kind == "qdrant":
        client = QdrantClient(":memory:")
        client.create_collection("chunks", models.VectorParams(size=4, distance="Cosine"))
        store = QdrantVectorStore(client, "chunks", Embedding(), validate_collection_config=False)
    elif kind == "faiss":
        store = FAISS(Embedding(), faiss.IndexFlatL2(4), InMemoryDocstore(), {})
    else:
        store = InMemoryVectorStore(Embedding())
    if documents:
        store.add_documents(documents)
    return store


def join(documents):
    return "\n\n".join(it.page_content for it in documents)


def chain_of(retriever, model):
    inputs = {"context": retriever | join, "question": RunnablePassthrough()}
    return (
        inputs | PromptTemplate.from_template("{context}\n{question}") | model | StrOutputParser()
    )


def tool_of(find, **options):
    return tool("search", description="Searches.", **options)(lambda query: find(query))


def tutorial_tool(store):
    """As in LangChain's tutorial, it searches the store itself, and has an artifact."""

    def find(query):
        found = store.similarity_search(query, k=20)
        return join(found), found

    return tool_of(find, response_format="content_and_artifact")


def ask(chain, mode="sync", question="rules", config=None):
    async def stream():
        return "".join([part async for part in chain.astream(question, config)])

    if "stream" in mode:
        return asyncio.run(stream()) if "async" in mode else "".join(chain.stream(question, config))
    if "async" in mode:
        return asyncio.run(chain.ainvoke(question, config))
    return chain.invoke(question, config)


def run(graph, input, mode="sync", thread="1"):
    """A graph's last state. Its streams include tokens, so that the model streams."""
    config = {"configurable": {"thread_id": thread}}
    if isinstance(input, str):
        input = {"messages": [{"role": "user", "content": input}]}
    if "stream" not in mode:
        return ask(graph, mode, input, config)
    modes = ["messages", "values"]

    async def stream():
        return [part async for part in graph.astream(input, config, stream_mode=modes)]

    parts = (
        asyncio.run(stream()) if "async" in mode else graph.stream(input, config, stream_mode=modes)
    )
    return [state for kind, state in parts if kind == "values"][-1]
