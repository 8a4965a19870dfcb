import asyncio
import dataclasses
import json
import operator
from typing import Annotated, TypedDict

import pytest
from ambitgate import Denied
from ambitgate.langchain import WITHHELD, filtered, guard, ungated
from corpus import records, replay, statuses
from langchain.agents import create_agent
from langchain.agents.middleware import (
    HumanInTheLoopMiddleware,
    ModelRetryMiddleware,
    PIIMiddleware,
    SummarizationMiddleware,
    TodoListMiddleware,
    ToolRetryMiddleware,
    before_model,
    dynamic_prompt,
)
from langchain.agents.structured_output import ToolStrategy
from langchain.tools import ToolRuntime, tool
from langchain_classic.agents import AgentExecutor, create_tool_calling_agent
from langchain_classic.retrievers import EnsembleRetriever
from langchain_core.documents import Document
from langchain_core.messages import HumanMessage, SystemMessage, ToolMessage
from langchain_core.prompts import ChatPromptTemplate
from langchain_core.runnables import RunnableLambda
from langchain_core.tools import ToolException, create_retriever_tool
from langchain_kit import MODES, Chat, Fixed, join, run, stamped, store_of, tool_of, tutorial_tool
from langgraph.cache.memory import InMemoryCache
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.graph.state import CompiledStateGraph
from langgraph.prebuilt import ToolNode, create_react_agent, tools_condition
from langgraph.pregel.remote import RemoteGraph
from langgraph.types import Command, Send, interrupt
from pydantic import BaseModel

THREAD = {"configurable": {"thread_id": "1"}}
OLD = "28 days"


@pytest.fixture
def store(gate):
    return store_of("memory", stamped(gate))


@pytest.fixture
def retriever(gate, store):
    return filtered(store, gate.release)


@pytest.fixture
def search(retriever):
    return create_retriever_tool(retriever, "search", "Searches.")


@pytest.fixture
def model():
    return Chat()


@pytest.fixture
def agent_of(gate, model):
    def agent_of(*tools, model=model, **options):
        return guard(create_agent(model, tools, checkpointer=InMemorySaver(), **options), gate)

    return agent_of


def graph_of(state, *nodes, **options):
    builder = StateGraph(state).add_sequence([(f"n{at}", it) for at, it in enumerate(nodes)])
    return builder.add_edge(START, "n0").compile(**{"checkpointer": InMemorySaver(), **options})


def old_in(model):
    return [OLD in it for it in model.received]


@pytest.mark.parametrize("mode", MODES)
def test_the_tutorials_agent_needs_no_marking(gate, corpus, store, model, mode):
    tools = [tutorial_tool(store)]
    agent = guard(create_agent(model, tools, system_prompt="Use the tool."), gate)
    assert OLD in run(agent, "rules?", mode)["messages"][-1].text
    assert [len(it["chunk_ids"]) for it in records("assembly")] == [4]
    assert [it.get("ungated", False) for it in records("model_call")] == [False]
    corpus.publish("edited")
    with pytest.raises(Denied, match=r"leave\.md"):
        run(agent, "rules?", mode)
    assert (old_in(model), statuses()) == ([False, True, False], ["PASS", "FAIL"])


@pytest.mark.parametrize("mode", MODES)
def test_stale_history_is_withheld_and_recorded_and_the_thread_keeps_it(
    corpus, agent_of, search, mode
):
    model = Chat(arguments=lambda text: {"query": text})
    agent = agent_of(search, model=model)
    run(agent, "first?", mode)
    run(agent, "second?", mode)
    corpus.publish("edited")
    state = run(agent, "third?", mode)
    assert old_in(model) == [False, True, True, True, False, False]
    assert all(it in model.received[-1] for it in ("first?", "second?", WITHHELD, "Refunds"))
    assert WITHHELD not in "".join(it.text for it in state["messages"][:8])
    assert records("assembly")[-1]["withheld_messages"] == 5
    assert replay()[1:] == (0, 0)


def test_history_of_other_pages_is_still_sent(gate, corpus, model, agent_of):
    found = Fixed(documents=stamped(gate, ["a/guide.md"]))
    agent = agent_of(tool_of(lambda query: join(found.invoke(query))))
    run(agent, "refunds?")
    found.documents = stamped(gate, ["leave.md"])
    run(agent, "leave?")
    corpus.publish("edited")
    run(agent, "thanks")
    assert model.received[-1].count("Refunds") == 2
    assert OLD not in model.received[-1]


def test_a_thread_from_before_the_guard_goes_on_without_its_answers(gate, model, search):
    agent = create_agent(model, [search], checkpointer=InMemorySaver())
    run(agent, "first?")
    run(guard(agent, gate), "thanks")
    assert "first?" in model.received[-1]
    assert OLD not in model.received[-1]


@pytest.mark.parametrize("mode", MODES)
def test_a_page_withdrawn_in_mid_turn_is_withheld(corpus, model, agent_of, search, mode):
    @dynamic_prompt
    def overtake(request):
        if request.messages[-1].type == "tool":
            corpus.publish("edited")
        return "Be brief."

    run(agent_of(search, middleware=[ungated(overtake)]), "rules?", mode)
    assert old_in(model) == [False, False]


@pytest.mark.parametrize("mode", MODES)
def test_a_tool_that_joins_a_bare_search_is_refused(gate, corpus, store, model, agent_of, mode):
    def agent(store):
        return agent_of(tool_of(lambda query: join(store.similarity_search(query))))

    with pytest.raises(Denied, match="'search'") as refusal:
        run(agent(store), "rules?", mode)
    assert refusal.value.help.startswith("search through a retriever or `guard(store, gate)`")
    run(agent(guard(store, gate)), "rules?", mode)
    corpus.publish("edited")
    with pytest.raises(Denied, match="FAIL"):
        run(agent(guard(store, gate)), "rules?", mode)
    assert old_in(model) == [False, False, True, False]
    assert statuses() == ["PASS", "FAIL"]


def test_a_tool_that_runs_an_agent_may_add_no_text_of_its_own(store, model, agent_of):
    def delegate(query):
        answer = create_agent(model).invoke({"messages": query})["messages"][-1].text
        return answer + join(store.similarity_search(query, k=extra))

    extra = 0
    run(agent_of(tool_of(delegate)), "rules?")
    extra = 4
    with pytest.raises(Denied, match="'search'"):
        run(agent_of(tool_of(delegate)), "rules?")


def test_an_ungated_tool_may_call_a_model(model, agent_of):
    run(agent_of(ungated(tool_of(lambda it: model.invoke(f"Translate {it}").text))), "rules?")
    assert [it.get("ungated", False) for it in records("model_call")] == [False, True, False]


def test_marking_the_model_does_not_let_a_tools_output_through(store, model, agent_of):
    bare = tool_of(lambda query: join(store.similarity_search(query)))
    with pytest.raises(Denied, match="'search'"):
        run(agent_of(bare, model=ungated(model)), "rules?")
    assert [it["ungated"] for it in records("model_call")] == [True]


@pytest.mark.parametrize(
    "marked",
    [
        lambda model, tools: ungated(model).bind_tools(tools),
        lambda model, tools: ungated(model.bind_tools(tools)),
        lambda model, tools: ungated(model.bind(stop=["."])).bind_tools(tools),
        lambda model, tools: ungated(model).bind_tools(tools).with_retry(),
    ],
)
def test_the_mark_of_a_model_survives_binding(gate, model, search, marked):
    assert guard(marked(model, [search]), gate).invoke("rules?").tool_calls
    with pytest.raises(Denied, match="no_pass"):
        guard(model, gate).invoke("rules?")


def test_an_ungated_tools_result_goes_stale_with_its_arguments(gate, corpus, search):
    model, saver = Chat(arguments=lambda text: {"query": text}), InMemorySaver()
    echo = ungated(tool_of(lambda query: f"Sunny. {query}"))
    agents = [guard(create_agent(model, [it], checkpointer=saver), gate) for it in (search, echo)]
    run(agents[0], "rules?")
    run(agents[1], "weather?")
    assert "Sunny" in model.received[-1]
    corpus.publish("edited")
    run(agents[1], "thanks")
    assert OLD not in model.received[-1]


def test_an_ungated_retriever_may_return_what_has_no_stamp(gate, corpus, store, model, agent_of):
    web = Fixed(documents=[Document("Sunny.")])
    with pytest.raises(Denied, match="candidate_invalid"):
        run(agent_of(create_retriever_tool(web, "web", "Searches.")), "weather?")
    run(agent_of(create_retriever_tool(ungated(web), "web", "Searches.")), "weather?")
    assert "Sunny" in model.received[-1]
    both = EnsembleRetriever(retrievers=[ungated(web), store.as_retriever()]).with_config(
        tags=["a"]
    )
    corpus.publish("edited")
    run(agent_of(create_retriever_tool(filtered(both, gate.release), "all", "Searches.")), "all?")
    assert [it in model.received[-1] for it in ("Sunny", "Refunds", OLD)] == [True, True, False]


def test_an_agent_goes_on_from_a_search_that_finds_nothing(gate, corpus, model, agent_of):
    retriever = filtered(Fixed(documents=stamped(gate, ["leave.md"])), gate.release)
    corpus.publish("edited")
    run(agent_of(tool_of(lambda query: join(retriever.invoke(query)) or "None.")), "rules?")
    assert (model.received[-1][-5:], statuses()) == ("None.", ["INSUFFICIENT_DATA"])


def test_a_tools_error_is_withheld_but_one_in_its_arguments_is_not(store, model, agent_of, search):
    def fail(query):
        raise ToolException(join(store.similarity_search(query)))

    handled = tool_of(fail)
    handled.handle_tool_error = True
    run(agent_of(handled), "rules?")
    run(agent_of(tool_of(fail), middleware=[ToolRetryMiddleware(max_retries=0)]), "rules?")
    assert old_in(model) == [False] * 4
    careless = Chat(arguments=lambda text: {})
    run(agent_of(search, model=careless), "rules?")
    assert "required" in careless.received[-1]


@pytest.mark.parametrize("mode", MODES)
def test_a_denial_in_a_tool_reaches_the_caller_and_the_thread_goes_on(
    corpus, store, model, agent_of, mode
):
    swallowing = [ToolRetryMiddleware(max_retries=0), ModelRetryMiddleware(max_retries=0)]
    agent = agent_of(tutorial_tool(store), middleware=swallowing)
    corpus.publish("edited")
    with pytest.raises(Denied, match="FAIL"):
        run(agent, "rules?", mode)
    assert run(agent, "thanks", mode)["messages"][-1].text.startswith("I read")
    assert old_in(model) == [False, False]


@pytest.mark.parametrize("mode", ["sync", "async"])
def test_a_guarded_tool_gates_in_an_agent_with_no_guard(gate, corpus, store, model, mode):
    agent = create_agent(model, [guard(tutorial_tool(store), gate)])
    run(agent, "rules?", mode)
    run(guard(agent, gate), "rules?", mode)
    corpus.publish("edited")
    with pytest.raises(Denied, match="FAIL"):
        run(agent, "rules?", mode)
    assert statuses() == ["PASS", "PASS", "FAIL"]


def prompting(store):
    return dynamic_prompt(lambda request: f"Use: {join(store.similarity_search('rules'))}")


def augmenting(store):
    @before_model
    def augment(state, runtime):
        last = state["messages"][-1]
        content = f"{last.text}\n{join(store.similarity_search('rules'))}"
        return {"messages": [last.model_copy(update={"content": content})]}

    return augment


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("middleware", [prompting, augmenting])
def test_a_middleware_that_searches_must_do_so_through_the_gate(
    gate, corpus, store, model, agent_of, middleware, mode
):
    bare = agent_of(middleware=[middleware(store), ungated(TodoListMiddleware())])
    for _ in range(2):
        with pytest.raises(Denied, match="no_pass"):
            run(bare, "thanks", mode)
    gated = agent_of(middleware=[middleware(guard(store, gate))])
    run(gated, "rules?", mode)
    corpus.publish("edited")
    with pytest.raises(Denied, match="FAIL"):
        run(gated, "rules?", mode)
    assert old_in(model) == [True]


@pytest.mark.parametrize("nested", [False, True])
def test_a_tools_pass_does_not_vouch_for_a_prompt(gate, store, model, search, nested):
    @dynamic_prompt
    def late(request):
        return "Hi" + join(store.similarity_search("rules", k=len(request.messages) - 1))

    agent = create_agent(model, [search], middleware=[late], system_prompt="Hi")
    with pytest.raises(Denied, match="no_pass"):
        run(guard(graph_of(MessagesState, agent) if nested else agent, gate), "rules?")
    assert len(model.received) == 1


@pytest.mark.parametrize("mode", ["sync", "async"])
def test_a_summary_goes_stale_with_what_it_summarised(corpus, model, agent_of, search, mode):
    summary = SummarizationMiddleware(model, trigger=("messages", 5), keep=("messages", 1))
    agent = agent_of(search, middleware=[summary, PIIMiddleware("email")])
    run(agent, "first? I am a@example.com", mode)
    state = run(agent, "thanks", mode)
    assert "summary" in state["messages"][0].text
    assert OLD in model.received[-1]
    corpus.publish("edited")
    model.received.clear()
    for question in ("thanks again", "more?", "thanks"):
        run(agent, question, mode)
    assert not any(old_in(model))


def test_structured_output_is_history_like_any_other(agent_of):
    class Answer(BaseModel):
        query: str

    model = Chat()
    agent = agent_of(model=model, response_format=ToolStrategy(Answer))
    run(agent, "first?")
    assert run(agent, "second?")["structured_response"] == Answer(query="rules")
    assert WITHHELD not in model.received[-1]


@pytest.mark.parametrize("mode", MODES)
def test_an_approved_call_runs_as_approved_though_its_page_is_withdrawn(gate, corpus, search, mode):
    model, saver, mailed = Chat(arguments=lambda text: {"query": text}), InMemorySaver(), []
    run(guard(create_agent(model, [search], checkpointer=saver), gate), "rules?", mode)
    mail = ungated(tool_of(lambda text: mailed.append(text) or f"Sent {text}"))
    review = HumanInTheLoopMiddleware({"search": True})
    agent = guard(create_agent(model, [mail], checkpointer=saver, middleware=[review]), gate)
    run(agent, "mail it", mode)
    assert agent.get_state(THREAD).interrupts
    corpus.publish("edited")
    run(agent, Command(resume={"decisions": [{"type": "approve"}]}), mode)
    assert [OLD in it for it in mailed] == [True]
    assert OLD not in model.received[-1]


@pytest.mark.parametrize("mode", ["sync", "async"])
def test_an_agent_is_a_tool_of_another(gate, corpus, model, agent_of, search, mode):
    worker = guard(create_agent(model, [search], system_prompt="You search."), gate)
    agent = agent_of(
        tool_of(lambda it: worker.invoke({"messages": [("user", it)]})["messages"][-1].text)
    )
    run(agent, "rules?", mode)
    assert old_in(model) == [False, False, True, True]
    corpus.publish("edited")
    run(agent, "again?", mode)
    assert not any(old_in(model)[4:])


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("guarded", ["inner", "outer", "both"])
def test_an_agent_is_a_subgraph(gate, corpus, model, search, guarded, mode):
    inner = create_agent(model, [search], system_prompt="You search.")
    graph = graph_of(MessagesState, inner if guarded == "outer" else guard(inner, gate))
    graph = graph if guarded == "inner" else guard(graph, gate)
    assert [name for name, _ in graph.get_subgraphs()] == ["n0"]
    run(graph, "first?", mode)
    corpus.publish("edited")
    assert OLD in run(graph, "second?", mode)["messages"][2].text
    assert old_in(model) == [False, True, False, False]
    assert len(records("assembly") + records("model_call")) == 4


def test_a_guarded_graph_is_still_a_graph(corpus, model, agent_of, search):
    agent = agent_of(search).with_config(tags=["mine"])
    assert isinstance(agent, CompiledStateGraph)
    assert "tools" in agent.get_graph().nodes

    async def events():
        question = {"messages": "first?"}
        return {it["event"] async for it in agent.astream_events(question, THREAD)}

    assert "on_chat_model_stream" in asyncio.run(events())
    agent.update_state(THREAD, {"messages": [HumanMessage("A note.")]})
    assert len(agent.get_state(THREAD).values["messages"]) == 5
    assert len(list(agent.get_state_history(THREAD))) > 4
    corpus.publish("edited")
    run(agent, "thanks")
    assert "A note." in model.received[-1]
    assert OLD not in model.received[-1]


def test_concurrent_threads_keep_their_history_apart(corpus, model, agent_of, search):
    agent = agent_of(search)
    configs = [{"configurable": {"thread_id": str(n)}} for n in range(8)]
    agent.batch([{"messages": f"<{n}>"} for n in range(8)], configs)
    corpus.publish("edited")
    model.received.clear()
    asyncio.run(agent.abatch([{"messages": "again?"}] * 8, configs))
    assert sorted(it[:3] for it in model.received) == sorted(f"<{n}>" for n in [*range(8)] * 2)
    assert not any(old_in(model))
    assert replay()[1:] == (0, 0)


def test_what_a_guard_could_only_partly_cover_is_refused(gate, model):
    for partly, reason in [
        (StateGraph(MessagesState), "compile"),
        (create_agent(model, cache=InMemoryCache()), "cache"),
        (graph_of(MessagesState, RemoteGraph("agent", client=object())), "remote"),
        (print, "cannot guard"),
    ]:
        with pytest.raises(TypeError, match=reason):
            guard(partly, gate)


class DictState(TypedDict, total=False):
    question: str
    documents: Annotated[list, operator.add]
    summary: str
    answer: str


class PydanticState(BaseModel):
    question: str = ""
    documents: list[Document] = []
    answer: str = ""


@dataclasses.dataclass(frozen=True, slots=True)
class DataclassState:
    question: str = ""
    documents: list = dataclasses.field(default_factory=list)
    answer: str = ""


def answering(model):
    def answer(state):
        fields = state if isinstance(state, dict) else {"documents": state.documents}
        text = f"{fields.get('summary', '')}\n{join(fields.get('documents', []))}"
        return {"answer": model.invoke(text).text}

    return answer


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("state", [DictState, PydanticState, DataclassState])
def test_documents_in_state_are_gated_before_the_model(gate, corpus, store, model, state, mode):
    def retrieve(_):
        return state(documents=store.similarity_search("rules"))

    graph = guard(graph_of(state, retrieve, answering(ungated(model))), gate)
    run(graph, {"question": "first?"}, mode)
    corpus.publish("edited")
    with pytest.raises(Denied, match="FAIL"):
        run(graph, {"question": "second?"}, mode)
    assert old_in(model) == [True]
    store.delete([key for key, it in store.store.items() if OLD in it["text"]])
    run(graph, {"question": "third?"}, mode)
    assert old_in(model) == [True, False]


@pytest.mark.parametrize("mode", MODES)
def test_a_string_in_a_checkpoint_goes_stale(gate, corpus, retriever, model, mode):
    def answer(state):
        text = f"Before: {state.get('summary')}\n{join(retriever.invoke('rules'))}"
        return {"answer": model.invoke(text).text}

    graph = graph_of(DictState, answer, lambda it: {"summary": f"In short: {it['answer'][-400:]}"})
    run(guard(graph, gate), {"question": "first?"}, mode)
    run(guard(graph, gate), {"question": "second?"}, mode)
    assert "In short" in model.received[-1]
    guard(graph, gate).update_state(THREAD, {"question": "changed?"})
    corpus.publish("edited")
    run(guard(graph, gate), {"question": "third?"}, mode)
    assert old_in(model) == [True, True, False]
    assert OLD not in json.dumps(graph.get_state(THREAD).metadata)
    with pytest.raises(Denied, match="guard the graph itself"):
        guard(RunnableLambda(lambda it: graph.invoke(it, THREAD)), gate).invoke({"question": "?"})


@pytest.mark.parametrize("mode", ["sync", "async"])
def test_on_resuming_only_a_node_that_calls_a_model_loses_stale_state(
    gate, corpus, retriever, model, mode
):
    mailed = []
    graph = graph_of(
        DictState,
        lambda _: {"summary": join(retriever.invoke("rules"))},
        lambda state: interrupt("Send?") and mailed.append(state["summary"]),
        answering(model),
    )
    run(guard(graph, gate), {"question": "first?"}, mode)
    corpus.publish("edited")
    run(guard(graph, gate), Command(resume=True), mode)
    assert [OLD in it for it in mailed] == [True]
    assert model.received == [f"{WITHHELD}\n"]


def test_a_write_that_waits_for_an_interrupted_node_keeps_its_provenance(
    gate, corpus, retriever, model
):
    builder = StateGraph(DictState)
    builder.add_node("find", lambda _: {"summary": join(retriever.invoke("rules"))})
    builder.add_node("wait", lambda _: {"question": interrupt("Go on?")})
    builder.add_node("reply", answering(ungated(model))).add_edge(["find", "wait"], "reply")
    graph = builder.add_edge(START, "find").add_edge(START, "wait").compile(InMemorySaver())
    run(guard(graph, gate), {"question": "first?"})
    assert OLD in graph.get_state(THREAD).values["summary"]
    corpus.publish("edited")
    run(guard(graph, gate), Command(resume="yes"))
    assert old_in(model) == [False]


def test_documents_that_are_sent_to_nodes_are_gated(gate, corpus, store, model):
    def spread(_):
        return [Send("read", {"documents": [it]}) for it in store.similarity_search("rules")]

    builder = StateGraph(DictState).add_node("read", lambda it: answering(model)(it) and None)
    graph = guard(builder.add_conditional_edges(START, spread).compile(), gate)
    graph.invoke({"question": "first?"})
    corpus.publish("edited")
    with pytest.raises(Denied, match="FAIL"):
        graph.invoke({"question": "second?"})
    assert len(model.received) == 4


@pytest.mark.parametrize("mode", MODES)
def test_a_hand_built_agent_is_guarded(gate, corpus, store, model, search, mode):
    def agent(tools, system):
        bound = model.bind_tools([search])
        builder = StateGraph(MessagesState).add_node("tools", tools)
        builder.add_node("chat", lambda it: {"messages": bound.invoke([system, *it["messages"]])})
        builder.add_edge(START, "chat").add_conditional_edges("chat", tools_condition)
        return guard(builder.add_edge("tools", "chat").compile(InMemorySaver()), gate)

    def by_hand(find):
        def tools(state):
            [call] = state["messages"][-1].tool_calls
            return {"messages": [ToolMessage(find("rules"), tool_call_id=call["id"])]}

        return tools

    system = SystemMessage("Use the tool.")
    with pytest.raises(Denied, match="no_pass"):
        run(agent(ToolNode([search]), system), "rules?", mode)
    with pytest.raises(Denied, match="a tool"):
        bare = by_hand(lambda query: join(store.similarity_search(query)))
        run(agent(bare, ungated(system)), "rules?", mode)
    agents = [agent(it, ungated(system)) for it in (ToolNode([search]), by_hand(search.invoke))]
    for edition, expected in [("first", [False, True]), ("edited", [False, False])]:
        corpus.publish(edition)
        for each in agents:
            model.received.clear()
            run(each, "rules?", mode)
            assert old_in(model) == expected


def test_a_router_at_the_start_may_read_the_thread(gate, corpus, store, model):
    class State(MessagesState):
        documents: list

    def chat(state):
        state["messages"].append(model.invoke([*state["messages"], join(state["documents"])]))
        return state

    builder = StateGraph(State).add_node(chat).add_conditional_edges(START, lambda _: "chat")
    graph = guard(builder.compile(InMemorySaver()), gate)
    run(graph, {"messages": "first?", "documents": stamped(gate, ["a/guide.md"])})
    graph.update_state(THREAD, {"documents": store.similarity_search("rules")})
    run(graph, "second?")
    corpus.publish("edited")
    assert OLD in run(graph, "third?")["messages"][3].text
    assert old_in(model) == [False, True, False]
    assert "first?" in model.received[-1]


def test_the_older_agents_are_guarded(gate, corpus, model, search):
    prompt = ChatPromptTemplate([("human", "{input}"), ("placeholder", "{agent_scratchpad}")])
    steps = create_tool_calling_agent(ungated(model), [search], prompt)
    assert (
        OLD
        in guard(AgentExecutor(agent=steps, tools=[search]), gate).invoke({"input": "?"})["output"]
    )
    agent = guard(create_react_agent(model, [search], checkpointer=InMemorySaver()), gate)
    run(agent, "first?")
    corpus.publish("edited")
    run(agent, "second?")
    assert old_in(model) == [False, True, False, True, False, False]


@pytest.mark.parametrize("mode", ["sync", "async"])
def test_a_release_between_two_nodes_does_not_fail_a_filtered_graph(
    gate, corpus, retriever, model, mode
):
    def retrieve(_):
        return {"documents": retriever.invoke("rules")}

    graph = graph_of(PydanticState, retrieve, lambda _: corpus.publish("edited"), answering(model))
    assert "Refunds" in run(guard(graph, gate), {"question": "rules?"}, mode)["answer"]
    assert old_in(model) == [False]


def test_a_guarded_tool_may_update_the_state(gate, corpus, retriever, model, agent_of):
    @tool(description="Searches.")
    async def search(query: str, runtime: ToolRuntime):
        found = ToolMessage(join(await retriever.ainvoke(query)), tool_call_id=runtime.tool_call_id)
        return Command(update={"messages": [found]})

    agent = agent_of(guard(search, gate))
    run(agent, "first?", "async")
    corpus.publish("edited")
    run(agent, "second?", "async")
    assert old_in(model) == [False, True, False, False]


@pytest.mark.parametrize("guarded", ["inner", "outer"])
def test_a_subgraph_resumes_with_what_the_person_decided(gate, model, search, guarded):
    inner = create_agent(model, [search], middleware=[HumanInTheLoopMiddleware({"search": True})])
    graph = graph_of(MessagesState, guard(inner, gate) if guarded == "inner" else inner)
    graph = guard(graph, gate) if guarded == "outer" else graph
    edit = {"type": "edit", "edited_action": {"name": "search", "args": {"query": "holidays?"}}}
    for decision in (edit, {"type": "reject", "message": "Not twice."}):
        run(graph, "rules?")
        run(graph, Command(resume={"decisions": [decision]}))
    assert all(it in model.received[-1] for it in ("holidays?", OLD, "Not twice."))
    assert WITHHELD not in model.received[-1]
