"""The pipelines that people build with LlamaIndex."""

import json

from ambitgate.llama_index import guard
from llama_index.core.agent.workflow import AgentWorkflow, FunctionAgent, ReActAgent
from llama_index.core.chat_engine import (
    CondensePlusContextChatEngine,
    CondenseQuestionChatEngine,
    ContextChatEngine,
)
from llama_index.core.memory import ChatSummaryMemoryBuffer, Memory
from llama_index.core.query_engine import RetrieverQueryEngine
from llama_index.core.tools import QueryEngineTool, RetrieverTool
from llama_index.core.workflow import Context
from llama_kit import Caller, Hosted, Model, reacting
from workflows.context import PickleSerializer

from lifecycle import llama_stores as stores
from lifecycle.harness import Row


def model(site, **options):
    return Model(reply=site.reply, window=100_000, **options)


def engine(site, store, **options):
    return RetrieverQueryEngine.from_args(store.retriever(), model(site), **options)


def query_engine(site, store):
    guarded = guard(engine(site, store), site.gate)
    return lambda question: str(guarded.query(question))


def hosted_reranker(site, store):
    reranker = Hosted(send=site.sent_elsewhere.append)
    guarded = guard(engine(site, store, node_postprocessors=[reranker], streaming=True), site.gate)

    async def ask(question):
        return str(await (await guarded.aquery(question)).get_response())

    return ask


def default_chat(site, store):
    chat = guard(store.index.as_chat_engine(llm=model(site), similarity_top_k=20), site.gate)
    return lambda question: str(chat.chat(question))


def chat_of_a_guarded_index(site, store):
    index = guard(store.index, site.gate)
    chat = index.as_chat_engine("context", model(site, is_chat=True), similarity_top_k=20)
    return lambda question: "".join(chat.stream_chat(question).response_gen)


def streaming_chat(site, store):
    chat = CondensePlusContextChatEngine.from_defaults(store.retriever(), model(site, is_chat=True))
    chat = guard(chat, site.gate)

    async def ask(question):
        response = await chat.astream_chat(question)
        return "".join([token async for token in response.async_response_gen()])

    return ask


def condensing_chat(site, store):
    chat = CondenseQuestionChatEngine.from_defaults(engine(site, store), llm=model(site))
    chat = guard(chat, site.gate)

    async def ask(question):
        return str(await chat.achat(question))

    return ask


def summarising_chat(site, store):
    memory = ChatSummaryMemoryBuffer.from_defaults(llm=model(site), token_limit=120)
    chat = ContextChatEngine.from_defaults(store.retriever(), memory=memory, llm=model(site))
    chat = guard(chat, site.gate)
    return lambda question: str(chat.chat(question))


def thread_of(agent, **options):
    async def ask(question):
        return str(await agent.run(question, **options))

    return ask


def agent_with_a_retriever_tool(site, store):
    tool = RetrieverTool.from_defaults(store.retriever())
    agent = guard(FunctionAgent(tools=[tool], llm=Caller(reply=site.reply)), site.gate)
    return thread_of(agent, ctx=Context(agent, serializer=PickleSerializer()))


def agent_with_a_joining_tool(site, store):
    retriever = guard(store.retriever(), site.gate)

    def search(input: str) -> str:
        return "\n".join(it.text for it in retriever.retrieve(input))

    agent = FunctionAgent(tools=[search], llm=Caller(reply=site.reply), streaming=False)
    return thread_of(guard(agent, site.gate), memory=Memory.from_defaults())


def saved_agent_with_a_query_tool(site, store):
    tool = QueryEngineTool.from_defaults(engine(site, store))
    agent = guard(FunctionAgent(tools=[tool], llm=Caller(reply=site.reply)), site.gate)
    serializer, saved = PickleSerializer(), []

    async def ask(question):
        ctx = Context(agent, json.loads(saved[-1]) if saved else None, serializer)
        try:
            return str(await agent.run(question, ctx=ctx))
        finally:
            saved.append(json.dumps(ctx.to_dict(serializer)))

    return ask


def react_agent(site, store):
    tool = RetrieverTool.from_defaults(store.retriever())
    llm = Model(reply=reacting(site.reply), window=100_000)
    agent = guard(ReActAgent(tools=[tool], llm=llm), site.gate)
    return thread_of(agent, ctx=Context(agent, serializer=PickleSerializer()))


def agents_that_hand_off(site, store):
    tools = [RetrieverTool.from_defaults(store.retriever())]
    agents = [
        FunctionAgent(name=name, description=name, tools=tools, llm=llm)
        for name, llm in [
            ("desk", Caller(reply=site.reply, hands_to="expert")),
            ("expert", Caller(reply=site.reply)),
        ]
    ]
    workflow = guard(AgentWorkflow(agents, root_agent="desk"), site.gate)
    return thread_of(workflow, memory=Memory.from_defaults())


ROWS = [
    Row(query_engine, stores.Chroma, filtered=False),
    Row(query_engine, stores.Chroma, served=True),
    Row(query_engine, stores.Postgres, served=True, filtered=False),
    Row(query_engine, stores.AutoMerging, filtered=False),
    Row(query_engine, stores.AutoMerging, served=True),
    Row(query_engine, stores.Bm25),
    Row(query_engine, stores.FaissHnsw),
    Row(hosted_reranker, stores.Qdrant, filtered=False),
    Row(default_chat, stores.Chroma, filtered=False, remembers=True),
    Row(chat_of_a_guarded_index, stores.Qdrant, served=True, filtered=False, remembers=True),
    Row(streaming_chat, stores.Postgres, remembers=True),
    Row(condensing_chat, stores.Faiss, served=True, remembers=True),
    Row(summarising_chat, stores.Memory),
    Row(agent_with_a_retriever_tool, stores.Chroma, filtered=False, remembers=True),
    Row(agent_with_a_retriever_tool, stores.Postgres, served=True, remembers=True),
    Row(agent_with_a_joining_tool, stores.Faiss, remembers=True),
    Row(saved_agent_with_a_query_tool, stores.Qdrant, filtered=False, remembers=True),
    Row(react_agent, stores.Qdrant, served=True, remembers=True),
    Row(react_agent, stores.Chroma, filtered=False, remembers=True),
    Row(agents_that_hand_off, stores.Memory, remembers=True),
]
