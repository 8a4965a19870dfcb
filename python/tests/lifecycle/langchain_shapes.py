"""The chains, agents and graphs that people build with LangChain."""

from ambitgate.langchain import guard, ungated
from langchain.agents import create_agent
from langchain.agents.middleware import SummarizationMiddleware, dynamic_prompt
from langchain_core.chat_history import InMemoryChatMessageHistory
from langchain_core.documents import Document
from langchain_core.output_parsers import StrOutputParser
from langchain_core.prompts import ChatPromptTemplate
from langchain_core.runnables import RunnablePassthrough, RunnableWithMessageHistory
from langchain_core.tools import create_retriever_tool
from langchain_kit import Chat, chain_of, join, tool_of, tutorial_tool
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, MessagesState, StateGraph
from pydantic import BaseModel

from lifecycle.harness import Row, facts_in
from lifecycle.langchain_stores import (
    Bm25,
    Chroma,
    Faiss,
    Hybrid,
    K,
    Parents,
    PGVector,
    PGVectorStore,
    Qdrant,
)

THREAD = {"configurable": {"thread_id": "1", "session_id": "1"}}


def model(site):
    """Its tool calls quote the conversation too."""
    return Chat(reply=site.reply, arguments=lambda text: {"query": f"{sorted(facts_in(text))}"})


def asking(agent):
    return lambda question: agent.invoke({"messages": question}, THREAD)["messages"][-1].text


def agent_of(site, *tools, **options):
    agent = create_agent(model(site), tools, checkpointer=InMemorySaver(), **options)
    return guard(agent, site.gate)


def search_of(store):
    return create_retriever_tool(store.retriever(), "search", "Searches.")


def chain(site, store):
    return guard(chain_of(store.retriever(), model(site)), site.gate).invoke


def chain_with_history(site, store):
    history = InMemoryChatMessageHistory()
    context = (lambda it: it["question"]) | store.retriever() | join
    messages = [("system", "{context}"), ("placeholder", "{history}"), ("human", "{question}")]
    steps = RunnablePassthrough.assign(context=context) | ChatPromptTemplate(messages) | model(site)
    keys = {"input_messages_key": "question", "history_messages_key": "history"}
    chat = RunnableWithMessageHistory(steps | StrOutputParser(), lambda: history, **keys)
    guarded = guard(chat, site.gate)
    return lambda question: "".join(guarded.stream({"question": question}, THREAD))


def tutorial_agent(site, store):
    agent = create_agent(model(site), [tutorial_tool(store.store)], system_prompt="Use the tool.")
    return asking(guard(agent, site.gate))


def checkpointed_agent(site, store):
    return asking(agent_of(site, search_of(store)))


def streaming_agent(site, store):
    agent = agent_of(site, search_of(store))

    async def ask(question):
        parts = agent.astream({"messages": question}, THREAD, stream_mode="messages")
        return "".join([it.text async for it, where in parts if where["langgraph_node"] == "model"])

    return ask


def summarising_agent(site, store):
    summary = SummarizationMiddleware(model(site), trigger=("messages", 6), keep=("messages", 3))
    return asking(agent_of(site, search_of(store), middleware=[summary]))


def joining_tool(site, store):
    guarded = guard(store.store, site.gate)
    return asking(agent_of(site, tool_of(lambda it: join(guarded.similarity_search(it, k=K)))))


def searching_prompt(site, store):
    guarded = guard(store.store, site.gate)
    prompt = dynamic_prompt(lambda request: join(guarded.similarity_search("rules", k=K)))
    return asking(agent_of(site, middleware=[prompt]))


def subgraph(site, store):
    agent = guard(create_agent(model(site), [search_of(store)]), site.gate)
    builder = StateGraph(MessagesState).add_node("agent", agent).add_edge(START, "agent")
    return asking(builder.compile(InMemorySaver()))


class State(BaseModel):
    question: str
    documents: list[Document] = []
    summary: str = ""
    answer: str = ""


def pydantic_state(site, store):
    chat, retriever = model(site), store.retriever()

    def summarise(state):
        return {"summary": ungated(chat).invoke(f"{state.summary} {state.answer}").text}

    def retrieve(state):
        return {"documents": retriever.invoke(state.question)}

    def reply(state):
        return {"answer": chat.invoke(f"{state.summary}\n{join(state.documents)}").text}

    builder = StateGraph(State).add_sequence([summarise, retrieve, reply])
    graph = guard(builder.add_edge(START, "summarise").compile(InMemorySaver()), site.gate)
    return lambda question: graph.invoke({"question": question}, THREAD)["answer"]


ROWS = [
    Row(chain, Faiss, filtered=False),
    Row(chain, Parents, filtered=False, served=True),
    Row(chain, Bm25),
    Row(chain, PGVectorStore, filtered=False),
    Row(chain_with_history, Hybrid, remembers=True),
    Row(chain_with_history, PGVector, remembers=True, served=True),
    Row(tutorial_agent, Chroma, filtered=False),
    Row(checkpointed_agent, Chroma, remembers=True, served=True),
    Row(checkpointed_agent, Parents, remembers=True),
    Row(streaming_agent, Qdrant, remembers=True),
    Row(streaming_agent, PGVectorStore, remembers=True, served=True),
    Row(summarising_agent, Faiss, served=True),
    Row(joining_tool, PGVector, filtered=False, remembers=True),
    Row(searching_prompt, Qdrant, filtered=False, remembers=True, served=True),
    Row(subgraph, Faiss, remembers=True),
    Row(pydantic_state, Chroma),
]
