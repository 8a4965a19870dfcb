import asyncio
import hashlib
import json

import pytest
from ambitgate import Denied, Error
from ambitgate.langchain import filtered, guard, stamp, ungated
from corpus import records, replay, statuses
from langchain_classic.chains import (
    ConversationalRetrievalChain,
    RetrievalQA,
    create_retrieval_chain,
)
from langchain_classic.chains.combine_documents import create_stuff_documents_chain
from langchain_classic.memory import ConversationBufferMemory
from langchain_classic.retrievers import (
    ContextualCompressionRetriever,
    MergerRetriever,
    MultiQueryRetriever,
)
from langchain_classic.retrievers.document_compressors import LLMChainExtractor, LLMChainFilter
from langchain_core.chat_history import InMemoryChatMessageHistory
from langchain_core.documents import BaseDocumentCompressor, Document
from langchain_core.language_models import FakeListChatModel
from langchain_core.messages import (
    AIMessage,
    HumanMessage,
    get_buffer_string,
    messages_from_dict,
    messages_to_dict,
)
from langchain_core.output_parsers import StrOutputParser
from langchain_core.prompts import ChatPromptTemplate, PromptTemplate
from langchain_core.runnables import RunnableLambda, RunnablePassthrough, RunnableWithMessageHistory
from langchain_core.tools import tool
from langchain_kit import (
    MODES,
    STORES,
    Chat,
    Fixed,
    Model,
    ask,
    chain_of,
    join,
    load,
    stamped,
    store_of,
)
from langchain_text_splitters import MarkdownHeaderTextSplitter, RecursiveCharacterTextSplitter


def digest(text):
    return hashlib.sha256(text.encode()).hexdigest()


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("kind", STORES)
def test_a_pass_is_recorded_as_sent_and_a_fail_calls_no_model(gate, corpus, kind, mode):
    model, retriever = Model(), store_of(kind, stamped(gate)).as_retriever()
    chain = guard(chain_of(retriever, model), gate)
    assert ask(chain, mode) == "an answer"
    [assembly] = records("assembly")
    assert assembly["context_sha256"] == digest(model.prompts[0])
    assert len(assembly["chunk_ids"]) == 4
    corpus.publish("edited")
    with pytest.raises(Denied, match="FAIL"):
        ask(chain, mode)
    assert (len(model.prompts), replay()) == (1, (2, 0, 0))


@pytest.mark.parametrize("kind", STORES)
def test_concurrent_requests_keep_their_evidence_apart(gate, kind):
    model, retriever = Model(), store_of(kind, stamped(gate)).as_retriever()
    chain, questions = guard(chain_of(retriever, model), gate), [f"<{n}>" for n in range(16)]
    configs = [{"metadata": {"request_id": question}} for question in questions]
    chain.batch(questions[:8], configs[:8])
    asyncio.run(chain.abatch(questions[8:], configs[8:]))
    sent = {prompt.splitlines()[-1]: digest(prompt) for prompt in model.prompts}
    assert {it["request_id"]: it["context_sha256"] for it in records("assembly")} == sent
    assert replay() == (16, 0, 0)


@pytest.mark.parametrize("mode", MODES)
def test_a_chat_model_is_recorded_with_the_chunks_that_are_left(gate, mode):
    documents, sent = stamped(gate), []
    retriever = Fixed(documents=documents) | RunnableLambda(lambda found: found[:0:-1])
    chain = chain_of(retriever, FakeListChatModel(responses=["an answer"]))
    assert ask(guard(chain, gate, on_assembly=lambda _, text: sent.append(text)), mode)
    [assembly] = records("assembly")
    assert assembly["chunk_ids"] == [it.id for it in documents[:0:-1]]
    assert assembly["context_sha256"] == digest(sent[0])
    assert json.loads(sent[0]) == [{"type": "human", "content": join(documents[:0:-1]) + "\nrules"}]


@pytest.mark.parametrize("mode", MODES)
def test_an_empty_retrieval_gets_no_answer(gate, mode):
    model = Model()
    with pytest.raises(Denied, match="no_candidates"):
        ask(guard(chain_of(Fixed(documents=[]), model), gate), mode)
    assert not model.prompts


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("fallback", ["retriever", "model", "ungated model", "canned"])
def test_a_fallback_does_not_swallow_a_refusal(gate, corpus, fallback, mode):
    model, stale = Model(), Fixed(documents=stamped(gate))
    corpus.publish("edited")
    if fallback == "retriever":
        chain = chain_of(stale.with_fallbacks([Fixed(documents=stamped(gate))]), model)
    else:
        others = {"model": model, "ungated model": ungated(model), "canned": RunnableLambda(str)}
        chain = chain_of(stale, model).with_fallbacks([others[fallback]])
    with pytest.raises(Denied, match="FAIL"):
        ask(guard(chain, gate), mode)
    assert not model.prompts


@pytest.mark.parametrize("mode", MODES)
def test_a_model_call_without_a_pass_does_not_happen(gate, mode):
    model = Model()
    with pytest.raises(Denied, match="no_pass"):
        ask(guard(RunnableLambda(lambda question: model.invoke(question)), gate), mode)
    assert not model.prompts


@pytest.mark.parametrize("mode", MODES)
def test_a_document_that_a_later_step_adds_is_gated(gate, mode):
    model, adds = Model(), RunnableLambda(lambda found: [*found, Document("from elsewhere")])
    with pytest.raises(Denied, match="candidate_invalid"):
        ask(guard(chain_of(Fixed(documents=stamped(gate)) | adds, model), gate), mode)
    assert (model.prompts, replay()) == ([], (2, 0, 0))


SHAPES = [
    list,
    lambda found: found[0],
    lambda found: {"found": found},
    lambda found: {"found": str(found)},
    lambda found: f"Found: {found}",
]


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("shape", SHAPES)
def test_documents_that_an_agents_tool_returns_have_passed_or_are_refused(gate, shape, mode):
    documents, model = stamped(gate), Model()
    documents[1].page_content += """\nIt's "quoted"."""
    stamp(documents, "docs")

    def agent(find):
        search = tool("search", description="Searches.")(lambda query: shape(find(query)))
        call = {"type": "tool_call", "id": "1", "name": "search", "args": {"query": "rules"}}
        steps = RunnableLambda(lambda _: call) | search | (lambda message: message.text)
        return guard(steps | ungated(model), gate)

    with pytest.raises(Denied, match="content_and_artifact"):
        ask(agent(lambda _: documents), mode)
    assert not model.prompts
    assert ask(agent(Fixed(documents=documents).invoke), mode) == "an answer"
    assert documents[0].id in records("assembly")[0]["chunk_ids"]


@pytest.mark.parametrize("mode", MODES)
def test_the_users_check_runs_between_the_gate_and_the_model(gate, mode):
    def entitled(documents, admitted):
        assert [it.id for it in documents] == admitted.chunk_ids
        raise PermissionError

    model = Model()
    with pytest.raises(PermissionError):
        ask(guard(chain_of(Fixed(documents=stamped(gate)), model), gate, check=entitled), mode)
    assert (model.prompts, len(records("abandoned"))) == ([], 1)


@pytest.mark.parametrize("mode", MODES)
def test_a_check_that_is_not_implemented_stops_the_request(gate, mode):
    def unfinished(documents, admitted):
        raise NotImplementedError

    model = Model()
    with pytest.raises(RuntimeError):
        ask(guard(chain_of(Fixed(documents=stamped(gate)), model), gate, check=unfinished), mode)
    assert not model.prompts


def test_chunks_without_ids_get_the_same_ones_each_time(gate):
    def split(documents):
        splitter = RecursiveCharacterTextSplitter(chunk_size=500, chunk_overlap=100)
        return splitter.split_documents(documents)

    unnamed = split(stamped(gate, ["long.md"]))
    assert {it.id for it in unnamed} == {None}
    ask(guard(chain_of(Fixed(documents=unnamed), Model()), gate))
    named = stamp(split(load(["long.md"])), "docs")
    assert records("assembly")[0]["chunk_ids"] == [it.id for it in named]
    assert len({it.id for it in stamped(gate, ["leave.md", "leave.md"])}) == 2


def test_a_chunk_that_lost_its_stamp_is_an_error(gate):
    [document] = stamped(gate, ["leave.md"])
    chunks = MarkdownHeaderTextSplitter([("#", "title")]).split_text(document.page_content)
    chain = guard(chain_of(Fixed(documents=chunks), Model()), gate)
    with pytest.raises(Denied, match="lacks `source_id`"):
        ask(chain)
    with pytest.raises(Error, match="file="):
        stamp(chunks, "docs", gate.release)
    stamp(chunks, "docs", gate.release, file="docs/leave.md")
    assert ask(chain) == "an answer"


@pytest.mark.parametrize("mode", MODES)
def test_identical_repeats_collapse_and_conflicting_ones_do_not(gate, mode):
    def merged(*lists):
        retriever = MergerRetriever(retrievers=[Fixed(documents=it) for it in lists])
        return guard(chain_of(retriever, Model()), gate)

    first, second, *_ = stamped(gate)
    ask(merged([first, second], [first]), mode)
    assert records("assembly")[0]["chunk_ids"] == [first.id, second.id]
    for change in ({"page_content": "other text"}, {"metadata": second.metadata}):
        with pytest.raises(Denied, match="repeats"):
            ask(merged([first], [first.model_copy(update=change)]), mode)
    assert statuses() == ["PASS", "ERROR", "ERROR"]


@pytest.mark.parametrize("mode", ["sync", "async"])
def test_a_model_inside_a_retriever_sees_only_what_has_passed(gate, corpus, mode):
    judge, model = Model(reply="YES"), Model()
    retriever = ContextualCompressionRetriever(
        base_compressor=LLMChainFilter.from_llm(judge),
        base_retriever=Fixed(documents=stamped(gate)),
    )
    chain = guard(chain_of(retriever, model), gate)
    ask(chain, mode)
    assert [len(it["chunk_ids"]) for it in records("assembly")] == [1, 1, 1, 1, 4]
    corpus.publish("edited")
    with pytest.raises(Denied, match="FAIL"):
        ask(chain, mode)
    assert (len(judge.prompts), replay()) == (4, (2, 0, 0))


def test_a_model_that_rewrites_the_question_must_be_named(gate):
    def chain(rewriter):
        retriever = MultiQueryRetriever.from_llm(Fixed(documents=stamped(gate)), rewriter)
        return guard(chain_of(retriever, Model()), gate)

    with pytest.raises(Denied, match="no_pass"):
        ask(chain(Model()))
    assert ask(chain(ungated(Model()))) == "an answer"
    assert [it["ungated"] for it in records("model_call")] == [True]
    assert replay() == (2, 0, 0)


def test_the_stock_chains_are_guarded(gate, corpus):
    model, retriever = Model(), Fixed(documents=stamped(gate))
    stuff = create_stuff_documents_chain(model, ChatPromptTemplate.from_template("{context}"))
    cases = [
        (create_retrieval_chain(retriever, stuff), {"input": "rules"}),
        (RetrievalQA.from_chain_type(model, retriever=retriever), "rules"),
        (stuff, {"context": retriever.documents}),
    ]
    for chain, question in cases:
        guard(chain, gate).invoke(question)
    assert [len(it["chunk_ids"]) for it in records("assembly")] == [4, 4, 4]
    corpus.publish("edited")
    for chain, question in cases:
        with pytest.raises(Denied, match="FAIL"):
            list(guard(chain, gate).stream(question))
    assert (len(model.prompts), replay()) == (3, (6, 0, 0))


def test_a_guarded_chain_is_a_step_like_any_other(gate):
    chain = str.strip | guard(chain_of(Fixed(documents=stamped(gate)), Model()), gate)

    async def events():
        return [event["event"] async for event in chain.astream_events(" rules ")]

    assert "on_retriever_end" in asyncio.run(events())
    assert replay() == (1, 0, 0)


def test_a_guarded_chain_keeps_its_schemas(gate):
    chain = PromptTemplate.from_template("{question}") | Model()
    assert guard(chain, gate).get_input_jsonschema()["required"] == ["question"]
    assert guard(chain, gate).get_output_jsonschema() == chain.get_output_jsonschema()


class Reranker(BaseDocumentCompressor):
    """Like a hosted one, it returns copies with no ids."""

    sent: list = []  # noqa: RUF012

    def compress_documents(self, documents, query, callbacks=None):
        self.sent.append(join(documents))
        return [Document(it.page_content, metadata={**it.metadata}) for it in documents[::-1]]


@pytest.mark.parametrize("mode", ["sync", "async"])
def test_a_hosted_reranker_is_sent_only_what_has_passed(gate, corpus, mode):
    reranker, model = Reranker(), Model()
    retriever = ContextualCompressionRetriever(
        base_compressor=reranker, base_retriever=store_of("memory", stamped(gate)).as_retriever()
    )
    ask(guard(chain_of(retriever, model), gate), mode)
    corpus.publish("edited")
    with pytest.raises(Denied, match="FAIL"):
        ask(guard(chain_of(retriever, model), gate), mode)
    ask(guard(chain_of(filtered(retriever, gate.release), model), gate), mode)
    assert ["28 days" in it for it in reranker.sent + model.prompts] == [True, False] * 2
    assert replay()[1:] == (0, 0)


def test_text_that_a_compressor_has_cut_is_not_taken_for_altered(gate):
    model = Model()
    retriever = ContextualCompressionRetriever(
        base_compressor=LLMChainExtractor.from_llm(Model(reply="28 days")),
        base_retriever=Fixed(documents=stamped(gate, ["leave.md"])),
    )
    for each in (retriever, MergerRetriever(retrievers=[retriever])):
        ask(guard(chain_of(each, model), gate))
        ask(guard(chain_of(filtered(each, gate.release), model), gate))
    assert model.prompts == ["28 days\nrules"] * 4


def test_a_retriever_may_edit_what_a_guarded_store_gave_it(gate):
    class Titled(Fixed):
        def _get_relevant_documents(self, query):
            found = store.similarity_search(query)
            return [it.model_copy(update={"page_content": f"{it.page_content}!"}) for it in found]

    store, model = guard(store_of("memory", stamped(gate, ["leave.md"])), gate), Model()
    ask(guard(chain_of(Titled(documents=[]), model), gate))
    assert "holidays.!" in model.prompts[0]


@pytest.mark.parametrize("mode", MODES)
def test_a_release_that_overtakes_a_filtered_request_does_not_fail_it(gate, corpus, mode):
    def overtaken(documents):
        corpus.publish("edited")
        return documents

    model, retriever = Model(), filtered(store_of("memory", stamped(gate)), gate.release)
    assert ask(guard(chain_of(retriever | overtaken, model), gate), mode) == "an answer"
    [prompt] = model.prompts
    assert "28 days" not in prompt
    assert "Refunds" in prompt


def chat_chain(gate, model):
    retriever = filtered(store_of("memory", stamped(gate)), gate.release)
    messages = [("system", "{context}"), ("placeholder", "{history}"), ("human", "{question}")]
    context = RunnablePassthrough.assign(context=(lambda it: it["question"]) | retriever | join)
    return context | ChatPromptTemplate(messages) | model | StrOutputParser()


def remembering(chain, history):
    keys = {"input_messages_key": "question", "history_messages_key": "history"}
    return RunnableWithMessageHistory(chain, lambda session_id: history, **keys)


@pytest.mark.parametrize("mode", MODES)
def test_an_answer_in_a_message_history_keeps_its_provenance_in_another_process(gate, corpus, mode):
    model, history = Chat(), InMemoryChatMessageHistory()
    chain, config = chat_chain(gate, model), {"configurable": {"session_id": "1"}}
    for question in ("first?", "second?", "third?"):
        if question == "third?":
            corpus.publish("edited")
        stored = json.dumps(messages_to_dict(history.messages))
        history.messages = messages_from_dict(json.loads(stored))
        ask(guard(remembering(chain, history), gate), mode, {"question": question}, config)
    assert "I read" in model.received[1]
    assert "28 days" not in model.received[2]
    assert "first?" in model.received[2]
    assert "28 days" in history.messages[1].text


@pytest.mark.parametrize(
    "form",
    [AIMessage, lambda it: ("ai", it), lambda it: {"role": "assistant", "content": it}],
    ids=["message", "pair", "dict"],
)
def test_an_answer_that_a_client_sends_back_is_known_or_withheld(gate, corpus, form):
    model = Chat()
    chain = guard(chat_chain(gate, model), gate)
    answer = chain.invoke({"question": "first?"})
    history = [HumanMessage("first?"), form(answer), form("Made up."), ungated(AIMessage("Hello."))]
    question = {"question": "second?", "history": history}
    chain.invoke(question)
    corpus.publish("edited")
    chain.invoke(question)
    sent = [[it in text for it in (answer, "Made up.", "Hello.")] for text in model.received[1:]]
    assert sent == [[True, False, True], [False, False, True]]
    assert question["history"] is history
    assert history[1] == form(answer)


@pytest.mark.parametrize("joined", [False, True])
def test_stale_history_that_a_step_hands_straight_to_a_model_is_refused(gate, corpus, joined):
    model, retriever = Chat(), filtered(store_of("memory", stamped(gate)), gate.release)
    history = []
    steps = retriever | (lambda found: [*history, HumanMessage(join(found))])
    chain = guard(steps | get_buffer_string | model if joined else steps | model, gate)
    history.append(chain.invoke("rules"))
    corpus.publish("edited")
    with pytest.raises(Denied, match="FAIL"):
        chain.invoke("rules")
    assert len(model.received) == 1


def test_a_classic_memory_is_screened_if_it_keeps_messages(gate, corpus):
    def chain(**options):
        memory = ConversationBufferMemory(memory_key="chat_history", **options)
        return ConversationalRetrievalChain.from_llm(
            model, retriever, condense_question_llm=ungated(model), memory=memory
        )

    model, retriever = Chat(), filtered(store_of("memory", stamped(gate)), gate.release)
    with pytest.raises(TypeError, match="return_messages"):
        guard(chain(), gate)
    guarded = guard(chain(return_messages=True), gate)
    guarded.invoke("first?")
    corpus.publish("edited")
    guarded.invoke("second?")
    assert ["28 days" in it for it in model.received] == [True, False, False]
