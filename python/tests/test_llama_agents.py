"""LlamaIndex: agents and their tools. The life-cycle table has their history."""

import asyncio
import json

import pytest
from ambitgate import Denied
from ambitgate.llama_index import filtered, guard, ungated
from corpus import records, replay, statuses
from llama_index.core.agent.workflow import AgentWorkflow, CodeActAgent, FunctionAgent, ReActAgent
from llama_index.core.base.llms.types import ToolCallBlock
from llama_index.core.llms import ChatMessage
from llama_index.core.memory import ChatSummaryMemoryBuffer, Memory
from llama_index.core.objects import ObjectIndex
from llama_index.core.query_engine import RetrieverQueryEngine
from llama_index.core.tools import FunctionTool, QueryEngineTool, RetrieverTool
from llama_index.core.workflow import Context, HumanResponseEvent, InputRequiredEvent, Workflow
from llama_kit import Caller, Embedding, Model, index_of, quoting, reacting
from pydantic import BaseModel
from workflows.context import PickleSerializer

OLD = "28 days"


def run(agent, *questions, between=lambda: None, **options):
    """The last answer of one thread."""

    async def thread():
        # With JSON, a context silently drops a memory that it cannot serialise between runs.
        ctx = Context(agent, serializer=PickleSerializer())
        for at, question in enumerate(questions or ["rules?"]):
            if at:
                between()
            answer = await agent.run(question, ctx=ctx, **options)
        return answer

    return asyncio.run(thread())


def search_tool(gate, pages=("leave.md", "a/guide.md"), **options):
    retriever = filtered(index_of(gate, pages=pages), gate.release, similarity_top_k=20)
    return RetrieverTool.from_defaults(retriever, **options)


def test_each_call_is_recorded_and_the_answer_names_its_chunks(gate):
    model, sent = Caller(), []
    agent = FunctionAgent(tools=[search_tool(gate)], llm=model)
    run(guard(agent, gate, on_assembly=lambda record, text: sent.append(text)))
    assert [OLD in it for it in sent] == [OLD in it for it in model.prompts] == [False, True]
    assert (len(records("model_call")), len(records("assembly")[0]["chunk_ids"])) == (1, 2)
    assert (records("abandoned"), replay()[1:]) == ([], (0, 0))
    assert statuses() == ["PASS"]


@pytest.mark.parametrize("marking", ["none", "function", "tool", "keyword"])
def test_the_output_of_a_tool_that_did_not_pass_needs_a_mark(gate, marking):
    retriever, model = index_of(gate).as_retriever(similarity_top_k=20), Caller()

    def search(input: str) -> str:
        return " ".join(it.text for it in retriever.retrieve(input))

    tools = {"function": ungated(search), "tool": ungated(FunctionTool.from_defaults(search))}
    agent = FunctionAgent(tools=[tools.get(marking, search)], llm=model)
    agent = guard(agent, gate, ungated=[search] if marking == "keyword" else [])
    if marking == "none":
        with pytest.raises(Denied, match=r"'search' did not pass"):
            run(agent)
    else:
        run(agent)
    assert (OLD in "".join(model.prompts)) == (marking != "none")


def test_a_tool_that_turns_up_only_in_a_run_is_guarded(gate, corpus):
    tool, model = (
        RetrieverTool.from_defaults(index_of(gate).as_retriever(similarity_top_k=9)),
        Caller(),
    )
    tools = ObjectIndex.from_objects([tool], embed_model=Embedding()).as_retriever()
    agent = guard(FunctionAgent(tool_retriever=tools, llm=model), gate)
    corpus.publish("edited")
    with pytest.raises(Denied, match="FAIL"):
        run(agent)
    assert OLD not in "".join(model.prompts)


def test_nodes_that_a_function_returns_are_gated_and_shown_without_their_stamps(gate, corpus):
    retriever, model = index_of(gate).as_retriever(similarity_top_k=20), Caller()

    def search(input: str) -> list:
        return retriever.retrieve(input)

    agent = guard(FunctionAgent(tools=[search], llm=model), gate)
    run(agent)
    assert OLD in model.prompts[-1]
    assert "ambitgate_" not in model.prompts[-1]
    corpus.publish("edited")
    with pytest.raises(Denied, match="FAIL"):
        run(agent)


@pytest.mark.parametrize("own_check", [False, True])
def test_a_denial_reaches_the_caller_although_the_tool_swallows_it(gate, corpus, own_check):
    check = (lambda *_: None) if own_check else None
    retriever = guard(index_of(gate).as_retriever(similarity_top_k=20), gate, check=check)

    def search(input: str) -> str:
        try:
            return retriever.retrieve(input)[0].text
        except Exception:
            return "nothing found"

    model = Caller()
    corpus.publish("edited")
    with pytest.raises(Denied, match="FAIL"):
        run(guard(FunctionAgent(tools=[ungated(search)], llm=model), gate))
    assert len(model.prompts) == 1


@pytest.mark.parametrize("kind", ["retriever", "query engine", "function"])
def test_an_agent_goes_on_from_a_search_that_finds_nothing(gate, corpus, kind):
    retriever, model = filtered(index_of(gate, pages=["leave.md"]), gate.release), Caller()
    guarded = guard(retriever, gate)
    tool = {
        "retriever": RetrieverTool.from_defaults(retriever),
        "query engine": QueryEngineTool.from_defaults(
            RetrieverQueryEngine.from_args(retriever, model)
        ),
        "function": FunctionTool.from_defaults(
            lambda input: guarded.retrieve(input), name="search"
        ),
    }[kind]
    corpus.publish("edited")
    assert str(run(guard(FunctionAgent(tools=[tool], llm=model), gate))) == "an answer"
    assert [OLD in it for it in model.prompts] == [False, False]
    assert statuses() == ["INSUFFICIENT_DATA"]
    assert "source_digest_mismatch" in json.dumps(records("gate"))


def test_the_checks_of_nested_guards_both_run(gate):
    ran = []
    tool = guard(search_tool(gate), gate, check=lambda *_: ran.append("tool"))
    agent = FunctionAgent(tools=[tool], llm=Caller())
    run(guard(agent, gate, check=lambda *_: ran.append("agent")))
    assert ran == ["tool", "agent"]
    assert replay()[1:] == (0, 0)


def test_a_tools_exception_goes_to_the_model_without_its_message(gate):
    def search(input: str) -> str:
        raise KeyError(OLD)

    model = Caller()
    run(guard(FunctionAgent(tools=[search], llm=model), gate))
    assert "failed with KeyError" in model.prompts[-1]
    assert OLD not in model.prompts[-1]


def test_the_model_in_an_ungated_tool_is_recorded_as_such(gate):
    other = index_of(gate).as_query_engine(Model())
    tool = ungated(QueryEngineTool.from_defaults(other))
    run(guard(FunctionAgent(tools=[tool], llm=Caller()), gate))
    assert [bool(it.get("ungated")) for it in records("model_call")] == [False, True, False]
    assert not statuses()


def test_only_what_rests_on_the_edited_page_is_withheld(gate, corpus):
    tools = [search_tool(gate, [page], name=page[0]) for page in ("leave.md", "a/guide.md")]
    ask = {"input": "rules"}
    model = Caller(reply=quoting, script=[[("l", ask)], [("a", ask)], [], []])
    agent = guard(FunctionAgent(tools=tools, llm=model), gate)
    run(agent, "first", "second", between=lambda: corpus.publish("edited"))
    assert OLD in model.prompts[2]
    assert OLD not in model.prompts[3]
    assert "within 30 days" in model.prompts[3]
    assert "source_digest_mismatch" in json.dumps(records("gate")[-1])


@pytest.mark.parametrize("kind", [FunctionAgent, ReActAgent])
def test_a_release_in_the_middle_of_a_run_withholds_what_a_tool_has_found(gate, corpus, kind):
    retriever = guard(index_of(gate).as_retriever(similarity_top_k=20), gate)

    def search(input: str) -> str:
        found = " ".join(it.text for it in retriever.retrieve(input))
        corpus.publish("edited")
        return found

    model = Caller() if kind is FunctionAgent else Model(reply=reacting(quoting, "search"))
    run(guard(kind(tools=[search], llm=model), gate))
    assert "Withheld" in model.prompts[-1]
    assert OLD not in "".join(model.prompts)
    assert replay()[1:] == (0, 0)


def test_what_a_tool_writes_to_the_state_is_withheld_too(gate, corpus):
    retriever = guard(index_of(gate, pages=["leave.md"]).as_retriever(), gate)

    async def note(ctx: Context, input: str) -> str:
        async with ctx.store.edit_state() as store:
            store["state"]["notes"] = (await retriever.aretrieve(input))[0].text
        return "noted"

    model = Caller(script=[[("note", {"input": "rules"})], [], [], []])
    agent = FunctionAgent(tools=[note], llm=model, initial_state={"notes": "", "user": "ann"})
    editions = iter(["first", "edited"])
    run(guard(agent, gate), "a", "b", "c", between=lambda: corpus.publish(next(editions)))
    assert [OLD in it for it in model.prompts] == [False, False, True, False]
    assert "ann" in model.prompts[-1].rpartition("Withheld")[2]


def test_an_agents_summary_goes_stale_with_what_it_sums_up(gate, corpus):
    summariser, model = Model(reply=lambda it: f"in short, {quoting(it)}"), Caller(reply=quoting)
    memory = ChatSummaryMemoryBuffer.from_defaults(llm=summariser, token_limit=20)
    agent = guard(FunctionAgent(tools=[search_tool(gate)], llm=model), gate)
    run(agent, memory=memory)
    assert OLD in summariser.prompts[-1]
    corpus.publish("edited")
    summariser.prompts.clear()
    model.prompts.clear()
    run(agent, memory=memory)
    assert OLD not in "".join(summariser.prompts + model.prompts)


class Days(BaseModel):
    days: int


def test_a_structured_answer_is_made_from_judged_history(gate, corpus):
    def reply(prompt):
        return '{"days": 1}' if "<current_conversation>" in prompt else reacting(quoting)(prompt)

    model, sent = Model(reply=reply), []
    agent = ReActAgent(tools=[search_tool(gate)], llm=model, output_cls=Days)
    agent = guard(agent, gate, on_assembly=lambda _, text: sent.append(text))
    answer = run(agent, "a", "b", between=lambda: corpus.publish("edited"))
    assert answer.structured_response == {"days": 1}
    assert [OLD in it for it in model.prompts] == [False, True, True, False, False, False]
    assert len(set(sent)) == 6


def test_the_last_call_at_the_limit_of_iterations_is_judged(gate, corpus):
    model, memory = Caller(reply=quoting), Memory.from_defaults()
    agent = guard(FunctionAgent(tools=[search_tool(gate)], llm=model), gate)
    run(agent, memory=memory)
    corpus.publish("edited")
    model.prompts.clear()
    run(agent, memory=memory, max_iterations=1, early_stopping_method="generate")
    assert [OLD in it or "ambitgate_" in it for it in model.prompts] == [False, False]


def test_a_direct_answer_keeps_its_provenance(gate, corpus):
    engine = index_of(gate).as_query_engine(Model(reply=quoting), similarity_top_k=20)
    model = Caller(script=[[("query_engine_tool", {"input": "rules"})], [], []])
    tool = QueryEngineTool.from_defaults(engine, return_direct=True)
    agent = guard(FunctionAgent(tools=[tool], llm=model), gate)
    history = [ChatMessage("first"), run(agent).response]
    run(agent, chat_history=list(history))
    corpus.publish("edited")
    run(agent, chat_history=list(history))
    assert [OLD in it for it in model.prompts] == [False, True, False]


def test_a_call_in_a_providers_own_form_goes_with_its_result(gate):
    call = ChatMessage(role="assistant", additional_kwargs={"tool_calls": [{"id": "1", "q": OLD}]})
    result = ChatMessage(OLD, role="tool", additional_kwargs={"tool_call_id": "1"})
    block = ToolCallBlock(tool_call_id="2", tool_name="search", tool_kwargs={"q": OLD})
    other = ChatMessage(OLD, role="tool", additional_kwargs={"tool_call_id": "2"})
    history = [ChatMessage("a"), call, result, ChatMessage([block], role="assistant"), other]
    model = Caller()
    run(guard(FunctionAgent(llm=model), gate), chat_history=history)
    assert OLD not in model.prompts[0]
    roles = [it["role"] for it in json.loads(model.prompts[0])]
    assert roles == ["user", "assistant", "assistant", "tool", "user"]


def test_a_run_that_waits_for_a_person_is_judged_when_it_is_resumed(gate, corpus):
    async def confirm(ctx: Context) -> str:
        asked = InputRequiredEvent()
        await ctx.wait_for_event(HumanResponseEvent, waiter_event=asked, waiter_id="ok")
        return "confirmed"

    script = [[("retriever_tool", {"input": "rules"})], [("confirm", {})], []]
    model = Caller(script=script)
    agent = guard(FunctionAgent(tools=[search_tool(gate), ungated(confirm)], llm=model), gate)

    async def interrupted():
        handler = agent.run("rules?")
        async for event in handler.stream_events():
            if isinstance(event, InputRequiredEvent):
                saved = json.dumps(handler.ctx.to_dict(PickleSerializer()))
                await handler.cancel_run()
                break
        corpus.publish("edited")
        handler = agent.run(ctx=Context.from_dict(agent, json.loads(saved), PickleSerializer()))
        handler.ctx.send_event(HumanResponseEvent())
        return await handler

    assert str(asyncio.run(interrupted())) == "an answer"
    assert [OLD in it for it in model.prompts] == [False, True, False]


def test_an_agent_that_is_another_ones_tool_passes_its_provenance_on(gate, corpus):
    inner = guard(FunctionAgent(tools=[search_tool(gate)], llm=Caller(reply=quoting)), gate)

    async def research(input: str) -> str:
        return str(await inner.run(input))

    model = Caller(reply=quoting)
    outer = guard(AgentWorkflow.from_tools_or_functions([research], model), gate)
    run(outer, "first", "second", between=lambda: corpus.publish("edited"))
    assert "first" in model.prompts[2]
    assert [OLD in it for it in model.prompts] == [False, True, False, False]


def test_concurrent_runs_and_parallel_tools_keep_apart(gate, corpus):
    tools = [
        RetrieverTool.from_defaults(index_of(gate, pages=[page]).as_retriever(), name=page[0])
        for page in ("leave.md", "a/guide.md", "b/guide.md")
    ]

    def calls(messages):
        names = messages[-1].content if messages[-1].role == "user" else ""
        return [(name, {"input": "rules"}) for name in names]

    agent = guard(FunctionAgent(tools=tools, llm=Caller(reply=quoting, choose=calls)), gate)
    corpus.publish("edited")

    async def runs():
        handlers = [agent.run(names) for names in ["ab", "la"] * 4]
        return await asyncio.gather(*handlers, return_exceptions=True)

    answers = asyncio.run(runs())
    assert all("30 days of its" in str(it) and "the train" in str(it) for it in answers[::2])
    assert all(isinstance(it, Denied) for it in answers[1::2])
    assert replay()[1] == 0


@pytest.mark.parametrize("kind", ["retriever", "query engine", "function"])
def test_a_tool_alone_gates_at_the_source(gate, corpus, kind):
    index = index_of(gate)
    retriever = index.as_retriever(similarity_top_k=20)
    engine = index.as_query_engine(Model(reply=quoting), similarity_top_k=20)
    tool = {
        "retriever": RetrieverTool.from_defaults(retriever),
        "query engine": QueryEngineTool.from_defaults(engine),
        "function": FunctionTool.from_defaults(lambda it: retriever.retrieve(it), name="search"),
    }[kind]
    tool = guard(tool, gate)
    assert OLD in tool("rules").content
    assert OLD in asyncio.run(tool.acall("rules")).content
    corpus.publish("edited")
    with pytest.raises(Denied, match="FAIL"):
        tool("rules")
    assert (records("abandoned"), replay()) == ([], (3, 0, 0))


def test_an_agent_that_could_be_only_partly_covered_is_refused(gate):
    class Custom(Workflow):
        def __init__(self):
            self.agent = FunctionAgent(llm=Caller())

    for part in (CodeActAgent(lambda code: "", llm=Caller()), Custom()):
        with pytest.raises(TypeError, match="guard"):
            guard(part, gate)
