"""LlamaIndex: the query path."""

import asyncio
import gc
import hashlib
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext

import ambitgate
import pytest
from ambitgate import Denied, Gate, Source
from ambitgate.llama_index import filtered, guard, stamp, ungated
from corpus import records, replay, statuses
from llama_index.core import StorageContext, VectorStoreIndex
from llama_index.core.instrumentation import get_dispatcher
from llama_index.core.instrumentation.event_handlers import BaseEventHandler
from llama_index.core.node_parser import HierarchicalNodeParser, get_leaf_nodes
from llama_index.core.postprocessor import LLMRerank, SimilarityPostprocessor
from llama_index.core.postprocessor.types import BaseNodePostprocessor
from llama_index.core.query_engine import CitationQueryEngine, RetrieverQueryEngine
from llama_index.core.retrievers import (
    AutoMergingRetriever,
    QueryFusionRetriever,
    RecursiveRetriever,
)
from llama_index.core.schema import IndexNode, NodeWithScore, QueryBundle, TextNode
from llama_kit import (
    MODES,
    STORES,
    Embedding,
    Hosted,
    Model,
    ask,
    engine_of,
    index_of,
    load,
    recorded_as_sent,
)
from pydantic import BaseModel


class AddsANode(BaseNodePostprocessor):
    def _postprocess_nodes(self, nodes, query_bundle=None):
        return [*nodes, NodeWithScore(node=TextNode(text="from elsewhere"))]


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("store", STORES)
def test_a_pass_is_recorded_as_sent_and_a_fail_calls_no_model(gate, corpus, store, mode):
    model = Model()
    engine = engine_of(index_of(gate, store), gate, model, mode)
    assert ask(engine, mode) == "an answer"
    assert recorded_as_sent(model)
    assert len(records("assembly")[0]["chunk_ids"]) == 4
    corpus.publish("edited")
    with pytest.raises(Denied, match="FAIL"):
        ask(engine, mode)
    assert (len(model.prompts), replay()) == (1, (2, 0, 0))


@pytest.mark.parametrize("store", STORES)
def test_concurrent_requests_keep_their_evidence_apart(gate, store):
    model, sent = Model(), {}
    guarding = {"on_assembly": lambda record, text: sent.update({record["evidence"]["id"]: text})}
    engine = engine_of(index_of(gate, store), gate, model, guarding=guarding)

    async def tasks():
        return await asyncio.gather(*(engine.aquery(f"<{n}>") for n in range(8)))

    responses = asyncio.run(tasks())
    with ThreadPoolExecutor(8) as pool:
        responses += pool.map(engine.query, [f"<{n}>" for n in range(8, 16)])
    by_decision = {it["decision"]: sent[it["id"]] for it in records("assembly")}
    for n, response in enumerate(responses):
        assert f"<{n}>" in by_decision[response.metadata["ambitgate"]["evidence"]["id"]]
    assert recorded_as_sent(model)


@pytest.mark.parametrize("mode", MODES)
def test_a_node_that_a_postprocessor_adds_is_gated(gate, mode):
    model = Model()
    engine = engine_of(index_of(gate), gate, model, mode, node_postprocessors=[AddsANode()])
    with pytest.raises(Denied, match="candidate_invalid"):
        ask(engine, mode)
    assert not model.prompts


def test_the_gate_runs_although_as_retriever_drops_postprocessors(gate, corpus):
    retriever = index_of(gate).as_retriever(node_postprocessors=[AddsANode()], similarity_top_k=9)
    assert len(retriever.retrieve("rules")) == 4
    corpus.publish("edited")
    with pytest.raises(Denied, match="FAIL"):
        ask(guard(RetrieverQueryEngine.from_args(retriever, Model()), gate))


@pytest.mark.parametrize("mode", ["sync", "async"])
def test_the_parent_that_auto_merging_puts_in_is_what_is_gated(gate, mode):
    parser = HierarchicalNodeParser.from_defaults(chunk_sizes=[4000, 400], chunk_overlap=0)
    nodes = parser(stamp(load(["long.md"]), "docs", gate.release))
    storage = StorageContext.from_defaults()
    storage.docstore.add_documents(nodes)
    index = VectorStoreIndex(
        get_leaf_nodes(nodes), storage_context=storage, embed_model=Embedding()
    )
    retriever = AutoMergingRetriever(index.as_retriever(similarity_top_k=20), storage)
    engine = guard(RetrieverQueryEngine.from_args(retriever, Model()), gate)
    ask(engine, mode)
    assert records("assembly")[0]["chunk_ids"] == [nodes[0].node_id]


@pytest.mark.parametrize("mode", ["sync", "async"])
def test_a_recursive_retriever_calls_no_model_without_a_pass(gate, corpus, mode):
    model = Model()
    top = VectorStoreIndex([IndexNode(text="rules", index_id="inner")], embed_model=Embedding())
    inner = {"inner": index_of(gate).as_query_engine(model, similarity_top_k=9)}
    retriever = RecursiveRetriever("top", {"top": top.as_retriever()}, inner)
    unguarded = RetrieverQueryEngine.from_args(retriever, model)
    corpus.publish("edited")
    with pytest.raises(Denied, match="FAIL"):
        ask(guard(unguarded, gate), mode)
    assert not model.prompts
    ask(unguarded, mode)
    assert len(model.prompts) == 2


def test_an_engine_that_an_index_holds_is_guarded_too(gate, corpus):
    model = Model()
    inner = index_of(gate).as_query_engine(model, similarity_top_k=9)
    link = IndexNode(text="rules", index_id="inner", obj=inner)
    corpus.publish("edited")
    links = stamp([link], "docs", gate.release, file="docs/leave.md")
    top = VectorStoreIndex(objects=links, embed_model=Embedding())
    with pytest.raises(Denied, match="FAIL"):
        ask(guard(RetrieverQueryEngine.from_args(top.as_retriever(), model), gate))
    assert not model.prompts
    # Filtered, the inner engine answers. Its answer is no source, so nothing is left.
    with pytest.raises(Denied, match="no_candidates"):
        ask(guard(RetrieverQueryEngine.from_args(filtered(top, gate.release), model), gate))
    assert ["paid leave" in it for it in model.prompts] == [False]
    assert recorded_as_sent(model)


@pytest.mark.parametrize("mode", ["sync", "async"])
def test_a_reranker_sees_only_what_has_passed(gate, corpus, mode):
    judge = Model(reply="Doc: 2, Relevance: 9")
    engine = engine_of(index_of(gate), gate, Model(), node_postprocessors=[LLMRerank(llm=judge)])
    ask(engine, mode)
    assert [len(it["chunk_ids"]) for it in records("assembly")] == [4, 1]
    assert statuses() == ["PASS"]
    corpus.publish("edited")
    with pytest.raises(Denied, match="FAIL"):
        ask(engine, mode)
    assert (len(judge.prompts), replay()) == (1, (2, 0, 0))


@pytest.mark.parametrize("mode", ["sync", "async"])
def test_a_hosted_reranker_gets_no_text_before_the_gate(gate, corpus, mode):
    sent = []
    engine = engine_of(
        index_of(gate), gate, Model(), node_postprocessors=[Hosted(send=sent.append)]
    )
    ask(engine, mode)
    corpus.publish("edited")
    with pytest.raises(Denied, match="FAIL"):
        ask(engine, mode)
    assert (len(sent), statuses()) == (1, ["PASS", "FAIL"])


def test_a_postprocessor_that_sends_nothing_out_runs_before_the_gate(gate, corpus):
    class DropsLeave(BaseNodePostprocessor):
        def _postprocess_nodes(self, nodes, query_bundle=None):
            return [it for it in nodes if "leave" not in it.text]

    index = index_of(gate)
    corpus.publish("edited")
    ask(engine_of(index, gate, Model(), node_postprocessors=[ungated(DropsLeave())]))
    with pytest.raises(Denied, match="no_candidates"):
        nothing = SimilarityPostprocessor(similarity_cutoff=2)
        ask(engine_of(index, gate, Model(), node_postprocessors=[nothing]))


def test_a_retrieval_and_its_synthesis_may_be_two_calls(gate):
    class Shortens(BaseNodePostprocessor):
        def _postprocess_nodes(self, nodes, query_bundle=None):
            return [
                NodeWithScore(node=TextNode(id_=it.node_id, text=it.text[-30:])) for it in nodes
            ]

    engine = engine_of(index_of(gate), gate, Model(), node_postprocessors=[Shortens()])
    question = QueryBundle("rules")
    engine.synthesize(question, engine.retrieve(question))
    assert len(records("assembly")[0]["chunk_ids"]) == 4


def test_a_model_that_rewrites_the_question_must_be_named(gate):
    model = Model()
    fusion = QueryFusionRetriever([index_of(gate).as_retriever()], model, num_queries=2)
    engine = RetrieverQueryEngine.from_args(fusion, model)
    with pytest.raises(Denied, match="no_pass"):
        ask(guard(engine, gate))
    assert not model.prompts
    ask(guard(engine, gate, ungated=[fusion]))
    assert (len(model.prompts), len(records("assembly"))) == (2, 1)
    assert [it["ungated"] for it in records("model_call")] == [True]


def test_a_refusal_is_not_swallowed_as_a_handlers_exception_is(gate, corpus, monkeypatch):
    class Objects(BaseEventHandler):
        def handle(self, event, **kwargs):
            raise RuntimeError

    monkeypatch.setattr(get_dispatcher(), "event_handlers", [Objects()])
    model, index = Model(), index_of(gate)
    assert ask(engine_of(index, gate, model)) == "an answer"
    with pytest.raises(Denied, match="chunk_stale"):
        ask(engine_of(index, gate, model, guarding={"check": lambda *_: corpus.publish("edited")}))
    assert len(model.prompts) == 1


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("response_mode", ["refine", "compact", "tree_summarize"])
def test_each_of_many_calls_names_the_chunks_that_it_holds(gate, response_mode, mode):
    model, index = Model(window=700), index_of(gate, pages=["leave.md", "long.md"])
    ask(engine_of(index, gate, model, mode, response_mode=response_mode), mode)
    [leave] = [it.node_id for it in index.docstore.docs.values() if "paid leave" in it.text]
    named = {it["context_sha256"]: it["chunk_ids"] for it in records("assembly")}
    assert len(model.prompts) > 2
    assert recorded_as_sent(model)
    for prompt in model.prompts:
        chunk_ids = named[hashlib.sha256(prompt.encode()).hexdigest()]
        assert (leave in chunk_ids) == ("paid leave" in prompt)
        assert bool(set(chunk_ids) - {leave}) == ("concerns shelf" in prompt)


@pytest.mark.parametrize("options", [{}, {"use_async": True}])
def test_calls_on_the_default_async_path_are_recorded(gate, options):
    model = Model()
    ask(engine_of(index_of(gate), gate, model, response_mode="accumulate", **options))
    assert [len(it["chunk_ids"]) for it in records("assembly")] == [1] * 4
    assert recorded_as_sent(model)


def test_a_stream_that_starts_late_is_checked_then(gate, corpus):
    model = Model()
    response = engine_of(index_of(gate), gate, model, "stream").query("rules")
    assert not model.prompts
    corpus.publish("edited")
    with pytest.raises(Denied, match="chunk_stale"):
        response.get_response()
    assert not model.prompts


def test_a_stream_that_nobody_reads_is_abandoned(gate):
    engine_of(index_of(gate), gate, Model(), "stream").query("rules")
    gc.collect()
    assert (len(records("abandoned")), replay()) == (1, (1, 0, 0))


@pytest.mark.parametrize("mode", MODES)
def test_the_users_check_runs_between_the_gate_and_the_model(gate, mode):
    def entitled(nodes, admitted):
        assert [it.node_id for it in nodes] == admitted.chunk_ids
        raise PermissionError

    model, index = Model(), index_of(gate)
    for check, raised in [(entitled, PermissionError), (lambda *_: False, TypeError)]:
        with pytest.raises(raised):
            ask(engine_of(index, gate, model, mode, {"check": check}), mode)
    assert (model.prompts, len(records("abandoned")), replay()) == ([], 2, (2, 0, 0))


def test_an_empty_retrieval_is_not_an_answer(gate):
    with pytest.raises(Denied, match="no_candidates"):
        ask(engine_of(VectorStoreIndex([], embed_model=Embedding()), gate, Model()))


def test_the_chunks_that_a_citation_engine_cuts_are_what_is_gated(gate):
    model, index = Model(), index_of(gate, pages=["long.md"])
    engine = CitationQueryEngine.from_args(index, model, citation_chunk_size=100)
    assert len(guard(engine, gate).query("rules").source_nodes) > 2
    assert sorted(records("assembly")[0]["chunk_ids"]) == sorted(index.docstore.docs)


@pytest.mark.parametrize("source", ["retriever", "index", "store"])
@pytest.mark.parametrize("mode", ["sync", "async"])
def test_a_source_alone_is_gated(gate, corpus, source, mode):
    index = index_of(gate, "chroma")
    if source == "store":
        index = VectorStoreIndex.from_vector_store(guard(index.vector_store, gate), Embedding())
    retriever = (guard(index, gate) if source == "index" else index).as_retriever(
        similarity_top_k=9
    )
    retriever = guard(retriever, gate) if source == "retriever" else retriever

    def retrieve():
        return asyncio.run(retriever.aretrieve("a")) if mode == "async" else retriever.retrieve("a")

    assert len(retrieve()) == 4
    corpus.publish("edited")
    with pytest.raises(Denied, match="FAIL"):
        retrieve()
    assert (len(records("assembly")[0]["chunk_ids"]), replay()) == (4, (2, 0, 0))


def test_a_guarded_retriever_in_a_guarded_engine_is_gated_once(gate):
    retriever = guard(index_of(gate).as_retriever(), gate)
    ask(guard(RetrieverQueryEngine.from_args(retriever, Model()), gate))
    assert (statuses(), len(records("assembly"))) == (["PASS"], 1)


@pytest.mark.parametrize("mode", ["sync", "async"])
def test_a_filtered_query_that_a_release_overtakes_starts_again(gate, corpus, mode):
    editions, model = ["edited"], Model()
    retriever = filtered(index_of(gate), gate.release, similarity_top_k=20)
    engine = RetrieverQueryEngine.from_args(retriever, model)
    ask(
        guard(engine, gate, check=lambda *_: corpus.publish(editions.pop()) if editions else None),
        mode,
    )
    assert ["paid leave" in it for it in model.prompts] == [False]


@pytest.mark.parametrize("is_filtered", [False, True])
def test_one_engine_draws_on_several_corpora(gate, corpus, is_filtered):
    def publish(text):
        pages = [Source("wiki:1", text, owner="it"), Source("wiki:2", "Be kind.", owner="it")]
        dates = {"reviewed": "2020-01-01", "max_age": "36500d"}
        ambitgate.build(pages, "wiki", key=corpus.prepared / "docs.key", **dates)
        return pages

    pages, model = publish("The VPN is on port 443."), Model()
    wiki, index = Gate(manifest="wiki", key="docs.pub"), index_of(gate)
    nodes = [TextNode(text="The VPN is on port 443.", metadata={"id": "wiki:1"})]
    index.insert_nodes(stamp(nodes, pages, wiki.release, path_key="id"))
    retriever = index.as_retriever(similarity_top_k=20)
    if is_filtered:
        retriever = filtered(retriever, [gate.release, wiki.release])
    engine = guard(RetrieverQueryEngine.from_args(retriever, model), [gate, wiki])
    ask(engine)
    assert sorted(len(it["chunk_ids"]) for it in records("assembly")) == [1, 4]
    publish("The VPN is on port 1194.")
    with nullcontext() if is_filtered else pytest.raises(Denied, match="wiki:1"):
        ask(engine)
    assert ["port 443" in it for it in model.prompts] == [True, False][: 1 + is_filtered]


class Answer(BaseModel):
    days: int


class OwnStructuredCall(Model):
    def structured_predict(self, output_cls, prompt, llm_kwargs=None, **prompt_args):
        return output_cls(days=28)


@pytest.mark.parametrize("kind", [Model, OwnStructuredCall])
def test_a_structured_call_is_recorded_once(gate, kind):
    engine = engine_of(index_of(gate), gate, kind(reply='{"days": 28}'), output_cls=Answer)
    assert engine.query("rules").days == 28
    assert [len(it["chunk_ids"]) for it in records("assembly")] == [4]


def test_what_cannot_be_guarded_is_refused(gate):
    index = index_of(gate)
    engine = engine_of(index, gate, Model())
    for part in (engine, index.vector_store, Model(), Hosted(send=print), lambda: None):
        with pytest.raises(TypeError):
            guard(part, gate)
    with pytest.raises(Denied, match="no_pass"):
        engine._response_synthesizer.get_response("rules", ["bare text"])
    assert not statuses()
