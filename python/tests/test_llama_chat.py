"""LlamaIndex: chat engines and their memories. The life-cycle table has more of their history."""

import asyncio
from concurrent.futures import ThreadPoolExecutor

import pytest
from ambitgate import Denied
from ambitgate.llama_index import filtered, guard, ungated
from corpus import command, records, replay
from llama_index.core.chat_engine import (
    CondenseQuestionChatEngine,
    ContextChatEngine,
    SimpleChatEngine,
)
from llama_index.core.llms import ChatMessage
from llama_index.core.memory import (
    ChatMemoryBuffer,
    ChatSummaryMemoryBuffer,
    FactExtractionMemoryBlock,
    Memory,
    SimpleComposableMemory,
    VectorMemory,
)
from llama_index.core.query_engine import CustomQueryEngine
from llama_kit import MODES, Embedding, Model, index_of, quoting

OLD = "28 days"
CHAT_MODES = ["best", "context", "condense_question", "condense_plus_context", "simple"]


def say(chat, mode, message):
    async def asynchronously():
        if "stream" not in mode:
            return str(await chat.achat(message))
        response = await chat.astream_chat(message)
        return "".join([token async for token in response.async_response_gen()])

    if "async" in mode:
        return asyncio.run(asynchronously())
    return (
        "".join(chat.stream_chat(message).response_gen) if mode == "stream" else chat.chat(message)
    )


def chat_of(gate, model, **options):
    retriever = filtered(index_of(gate), gate.release, similarity_top_k=20)
    return guard(ContextChatEngine.from_defaults(retriever, llm=model, **options), gate)


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("chat_mode", CHAT_MODES)
def test_each_mode_goes_on_for_several_turns_and_records_each_call(gate, chat_mode, mode):
    model, sent = Model(reply=lambda _: f"answer {len(model.prompts)}"), set()
    chat = index_of(gate).as_chat_engine(chat_mode, model, memory=ChatMemoryBuffer.from_defaults())
    chat = guard(chat, gate, on_assembly=lambda _, text: sent.add(text))
    answers = [str(say(chat, mode, question)) for question in ("first", "second", "third")]
    assert all(it in "".join(model.prompts[-2:]) for it in answers[:2])
    assert [it.content for it in chat.chat_history[1::2]] == answers
    assert "ambitgate_" not in "".join(model.prompts)
    assert (len(sent), replay()[1:]) == (len(model.prompts), (0, 0))


def test_the_marking_of_a_chat_engine_as_ungated_does_not_turn_its_gate_off(gate, corpus):
    chat = index_of(gate).as_chat_engine(llm=Model(), similarity_top_k=20)
    chat = guard(chat, gate, ungated=[chat])
    chat.chat("first")
    corpus.publish("edited")
    with pytest.raises(Denied, match="FAIL"):
        chat.chat("second")


@pytest.mark.parametrize("chat_mode", CHAT_MODES)
def test_an_answer_of_unknown_origin_is_withheld_unless_it_is_marked(gate, chat_mode):
    model = Model()
    chat = guard(index_of(gate, pages=["a/guide.md"]).as_chat_engine(chat_mode, model), gate)
    greeting = ungated(ChatMessage("How can I help?", role="assistant"))
    chat.chat("more", [greeting, ChatMessage("leave?"), ChatMessage(OLD, role="assistant")])
    assert "How can I help?" in model.prompts[0]
    assert OLD not in "".join(model.prompts)
    assert (records("model_call") or records("assembly"))[0]["withheld_messages"] == 1


def test_an_answer_that_a_client_sends_back_as_text_is_still_judged(gate, corpus):
    answer = str(chat_of(gate, Model(reply=lambda it: f"Well. {quoting(it)}")).chat("first"))
    model = Model()
    chat = chat_of(gate, model)
    for edition in ("first", "edited"):
        corpus.publish(edition)
        chat.chat("second", [ChatMessage("first"), ChatMessage(answer, role="assistant")])
    assert [answer in it for it in model.prompts] == [True, False]


def test_a_saved_memory_keeps_its_provenance_and_a_rollback_brings_an_answer_back(gate, corpus):
    memory = ChatMemoryBuffer.from_defaults()
    chat_of(gate, Model(reply=lambda it: f"as I said, {quoting(it)}"), memory=memory).chat("first")
    saved, model = [it.model_dump_json() for it in memory.get_all()], Model()
    corpus.publish("edited")
    chat_of(gate, model).chat("second", [*map(ChatMessage.model_validate_json, saved)])
    assert OLD not in model.prompts[0]
    assert "first" in model.prompts[0]
    corpus.publish("first")
    command("release", "activate", "release", "--key", "docs.pub", "--rollback")
    chat_of(gate, model).chat("second", [*map(ChatMessage.model_validate_json, saved)])
    assert "as I said" in model.prompts[1]


def test_a_summary_is_recorded_and_goes_stale_with_what_it_sums_up(gate, corpus):
    summariser, model = Model(reply=lambda it: f"in short, {quoting(it)}"), Model(reply=quoting)
    memory = ChatSummaryMemoryBuffer.from_defaults(llm=summariser, token_limit=20)
    chat = chat_of(gate, model, memory=memory)
    for question in ("first", "second"):
        chat.chat(question)
    assert f"in short, {quoting(model.prompts[0])}" in model.prompts[1]
    assert len({it["context_sha256"] for it in records("assembly")}) == 3
    corpus.publish("edited")
    chat.chat("third")
    assert OLD not in summariser.prompts[-1] + model.prompts[-1]


def test_an_answer_that_a_vector_memory_recalls_is_judged(gate, corpus):
    model = Model(reply=lambda it: f"Recall that {quoting(it)}")
    chat = chat_of(gate, model, memory=VectorMemory.from_defaults(embed_model=Embedding()))
    for edition in ("first", "first", "edited"):
        corpus.publish(edition)
        chat.chat("rules")
    assert ["Recall that" in it for it in model.prompts] == [False, True, False]
    assert OLD not in model.prompts[-1]


def test_concurrent_chats_keep_their_provenance_apart(gate, corpus):
    pages = ["leave.md", "a/guide.md"] * 4
    models = [Model(reply=lambda it: f"Note: {quoting(it)}") for _ in pages]
    memories = [ChatMemoryBuffer.from_defaults() for _ in pages]
    chats = [
        guard(index_of(gate, pages=[page]).as_chat_engine("context", model, memory=memory), gate)
        for page, model, memory in zip(pages, models, memories, strict=True)
    ]

    async def together():
        await asyncio.gather(*(chat.achat("first") for chat in chats))

    asyncio.run(together())
    corpus.publish("edited")
    with ThreadPoolExecutor(8) as pool:
        simple = (SimpleChatEngine(*it, []) for it in zip(models, memories, strict=True))
        list(pool.map(lambda chat: guard(chat, gate).chat("second"), simple))
    assert ["Note:" in it.prompts[-1] for it in models] == [False, True] * 4


def test_provenance_pushes_no_message_out_of_memory(gate):
    model = Model()
    chat = chat_of(gate, model, memory=Memory.from_defaults(token_limit=100))
    for question in ("first", "second", "third", "fourth"):
        chat.chat(question)
    assert "first" in model.prompts[-1]


def test_a_memory_block_learns_only_from_the_user(gate):
    extractor = Model(reply="<facts><fact>likes tea</fact></facts>")
    block = FactExtractionMemoryBlock(llm=extractor)
    memory = Memory.from_defaults(token_limit=60, memory_blocks=[block])
    chat = chat_of(gate, Model(reply=quoting), memory=memory)
    for question in ("I like tea", "second", "third"):
        chat.chat(question)
    assert "I like tea" in extractor.prompts[0]
    assert OLD not in "".join(extractor.prompts)
    assert block.facts == ["likes tea"]
    assert len(records("assembly") + records("model_call")) >= 3 + len(extractor.prompts)


def test_a_chat_on_an_engine_that_has_no_place_for_the_gate_is_refused(gate):
    class Echo(CustomQueryEngine):
        def custom_query(self, query_str):
            return OLD

    with pytest.raises(TypeError, match="no response synthesizer"):
        guard(CondenseQuestionChatEngine.from_defaults(Echo(), llm=Model()), gate)


def test_a_memory_that_would_lose_provenance_is_refused(gate):
    with pytest.raises(TypeError, match="SimpleComposableMemory"):
        chat_of(gate, Model(), memory=SimpleComposableMemory.from_defaults())
    chat_of(gate, Model(), memory=ungated(SimpleComposableMemory.from_defaults())).chat("first")
