import copy
import pickle
from pathlib import Path

import ambitgate
import pytest
from ambitgate import Denied, Error, Gate, IngestionKey, Snapshot, Source
from ambitgate.langchain import filtered, guard, index_key, stamp, stamping, sync
from corpus import PAGES, records, replay
from langchain_classic.retrievers import EnsembleRetriever, ParentDocumentRetriever
from langchain_community.retrievers import BM25Retriever
from langchain_core.documents import Document
from langchain_core.indexing import InMemoryRecordManager, index
from langchain_core.runnables import RunnableLambda
from langchain_core.stores import InMemoryStore
from langchain_kit import STORES, Fixed, Model, ask, chain_of, join, load, stamped, store_of
from langchain_text_splitters import RecursiveCharacterTextSplitter
from qdrant_client import models


def splitter(size):
    return RecursiveCharacterTextSplitter(chunk_size=size, chunk_overlap=0)


def parents_of(documents, kind="memory", **options):
    retriever = ParentDocumentRetriever(
        vectorstore=store_of(kind),
        docstore=InMemoryStore(),
        child_splitter=splitter(40),
        **{"search_kwargs": {"k": 100}, **options},
    )
    retriever.add_documents(documents)
    return retriever


def sent_by(retriever, gate, mode="sync"):
    model = Model()
    ask(guard(chain_of(retriever, model), gate), mode)
    return model.prompts[0]


@pytest.mark.parametrize("kind", STORES)
def test_a_new_release_has_index_embed_only_what_changed(gate, corpus, kind):
    store, manager = store_of(kind), InMemoryRecordManager("chunks")
    for edition in ("first", "renamed"):
        corpus.publish(edition)
        store.embeddings.texts.clear()
        index(stamped(gate), manager, store, cleanup="full", key_encoder=index_key)
    assert ["30 days of paid leave" in text for text in store.embeddings.texts] == [True]
    assert sync(store, gate.release)["restamp"] == 3
    sent_by(store.as_retriever(), gate)
    assert len(records("assembly")[0]["chunk_ids"]) == 4


@pytest.mark.parametrize("kind", STORES)
def test_index_ingests_a_page_that_comes_back_after_a_sync(gate, corpus, kind):
    store, manager = store_of(kind), InMemoryRecordManager("chunks")
    index(stamped(gate), manager, store, key_encoder=index_key)
    corpus.publish("edited")
    assert sync(store, gate.release, record_manager=manager)["delete"] == 1
    corpus.publish("first")
    assert index(stamped(gate), manager, store, key_encoder=index_key)["num_added"] == 1
    assert "28 days" in sent_by(store.as_retriever(), gate)


@pytest.mark.parametrize("mode", ["sync", "async"])
@pytest.mark.parametrize("kind", STORES)
def test_a_filter_hides_an_expired_source_and_keeps_the_users_own(gate, corpus, kind, mode):
    corpus.publish("lapsed")
    documents, wanted = stamped(gate), ["docs/leave.md", "docs/phones.md"]
    condition = models.FieldCondition(key="metadata.source", match=models.MatchAny(any=wanted))
    own = {
        "memory": lambda document: document.metadata["source"] in wanted,
        "qdrant": models.Filter(must=[condition]),
    }.get(kind, {"source": {"$in": wanted}})
    retriever = store_of(kind, documents).as_retriever(search_kwargs={"filter": own})
    sent_by(filtered(retriever, gate.release), gate, mode)
    assert records("assembly")[0]["chunk_ids"] == [documents[0].id]


RETRIEVERS = {
    **{kind: lambda it, kind=kind: store_of(kind, it).as_retriever() for kind in STORES},
    "mmr": lambda it: store_of("faiss", it).as_retriever(search_type="mmr"),
    "bm25": BM25Retriever.from_documents,
    "ensemble": lambda it: EnsembleRetriever(
        retrievers=[BM25Retriever.from_documents(it), store_of("faiss", it).as_retriever()]
    ),
    "parents": lambda it: parents_of(it, search_kwargs={"k": 12}, child_metadata_fields=[]),
}


@pytest.mark.parametrize("mode", ["sync", "async"])
@pytest.mark.parametrize("kind", RETRIEVERS)
def test_fresh_chunks_take_the_place_of_many_stale_ones(gate, corpus, kind, mode):
    pieces = [Document(f"rules, 28 days {n}", metadata=load()[0].metadata) for n in range(90)]
    retriever = RETRIEVERS[kind](stamp(pieces, Snapshot("docs"), gate.release) + stamped(gate))
    corpus.publish("edited")
    sent = sent_by(filtered(retriever, gate.release), gate, mode)
    assert "28 days" not in sent
    assert [sent.count(it) for it in ("Refunds", "Travel", "engineer")] == [1, 1, 1]
    assert replay() == (1, 0, 0)


def test_what_was_screened_out_is_in_the_decisions_record(gate, corpus):
    documents = stamped(gate)
    corpus.publish("edited")
    sent_by(filtered(Fixed(documents=documents), gate.release), gate)
    [decision] = records("gate")
    assert [it["source_id"] for it in decision["screened"]] == ["leave.md"]
    with pytest.raises(Denied, match="no_candidates"):
        sent_by(filtered(Fixed(documents=documents[:1]), gate.release), gate)


@pytest.mark.parametrize("kind", STORES)
@pytest.mark.parametrize("text", ["99 days", "9 days"])
def test_text_that_was_changed_in_the_store_is_refused(gate, kind, text):
    store, manager = store_of(kind), InMemoryRecordManager("chunks")
    index(copy.deepcopy(stamped(gate, ["leave.md"])), manager, store, key_encoder=index_key)
    [found] = store.similarity_search("rules")
    found = pickle.loads(pickle.dumps(found))
    found.page_content = found.page_content.replace("28 days", text)
    forged = store_of(kind, [found])
    for retriever in (forged.as_retriever(), filtered(forged, gate.release)):
        with pytest.raises(Denied, match="chunk_altered"):
            sent_by(retriever, gate)
    with pytest.raises(Denied, match="chunk_altered"):
        guard(forged, gate).similarity_search_with_score("rules")


def test_documents_may_be_stamped_before_or_after_they_are_split(gate):
    pieces = splitter(500).split_documents(stamped(gate, ["long.md"]))
    assert "Rule 119" in sent_by(Fixed(documents=pieces), gate)
    stamp(pieces, "docs", gate.release)
    assert "Rule 119" in sent_by(Fixed(documents=pieces), gate)
    pieces[1].page_content += "!"
    with pytest.raises(Denied, match="chunk_altered"):
        sent_by(Fixed(documents=pieces), gate)


@pytest.mark.parametrize("parent_splitter", [None, stamping(splitter(60))], ids=["whole", "split"])
def test_the_text_of_a_parent_is_bound(gate, parent_splitter):
    retriever = parents_of(stamped(gate), parent_splitter=parent_splitter)
    assert "28 days" in sent_by(retriever, gate)
    for parent in retriever.docstore.store.values():
        parent.page_content = parent.page_content.replace("28 days", "99 days")
    with pytest.raises(Denied, match="chunk_altered"):
        sent_by(retriever, gate)


@pytest.mark.parametrize("kind", ["chroma", "faiss"])
def test_sync_reaches_parents_or_says_that_it_cannot(gate, corpus, kind):
    retriever = parents_of(stamped(gate), kind, parent_splitter=splitter(200))
    corpus.publish("renamed")
    with pytest.raises(Error, match="docstore"):
        sync(retriever.vectorstore, gate.release, confirm_delete=10)
    report = sync(retriever, gate.release)
    assert (report["restamp"], report["reingest"]) == (3, ["leave.md"])
    assert "Refunds" in sent_by(retriever, gate)


def test_sync_changes_nothing_if_one_part_is_out_of_reach(gate, corpus):
    retriever = RETRIEVERS["ensemble"](stamped(gate))
    corpus.publish("edited")
    with pytest.raises(TypeError, match="cannot sync a BM25Retriever"):
        sync(retriever, gate.release)
    assert retriever.retrievers[1].vectorstore.index.ntotal == 4


@pytest.mark.parametrize("form", [Snapshot, str])
def test_a_file_that_was_edited_after_it_was_loaded_gets_no_stamp(gate, corpus, form):
    sources, documents = form("docs"), load()
    corpus.publish("edited")
    with pytest.raises(Error, match="source_changed"):
        stamp(documents, sources, gate.release)


@pytest.mark.parametrize("mode", ["sync", "async"])
@pytest.mark.parametrize("kind", ["memory", "chroma"])
def test_a_store_that_was_never_stamped_is_named_as_the_cause(gate, kind, mode, caplog):
    store = store_of(kind, load())
    for retriever in (store.as_retriever(), filtered(store, gate.release)):
        with pytest.raises(Denied, match=r"help: .* again through `stamp"):
            sent_by(retriever, gate, mode)
    assert "Watcher" not in caplog.text
    caplog.clear()
    assert filtered(store, gate.release).invoke("rules") == []
    assert "has no stamp" in caplog.text


def test_a_gate_in_place_of_its_release_or_the_reverse_is_named(gate):
    store = store_of("memory")
    for call in (
        filtered,
        sync,
        lambda _, it: stamp(load(), "docs", it),
        lambda *it: sync(it[0], [it[1]]),
    ):
        with pytest.raises(TypeError, match=r"expected `gate\.release`"):
            call(store, gate)
    for wrong in (gate.release, [gate.release], {"docs": gate.release}):
        with pytest.raises(TypeError, match="Gate` itself, not Release"):
            guard(store, wrong)


def test_filtered_takes_the_keywords_of_a_search(gate):
    store = store_of("chroma", stamped(gate))
    assert len(filtered(store, gate.release, k=2).invoke("rules")) == 2
    assert len(filtered(store, gate.release, filter={"source": "docs/leave.md"}).invoke("a")) == 1


def wiki(text, **options):
    pages = [Source("wiki:1", text, owner="it", expires="2999-01-01")]
    if not Path("wiki.key").exists():
        ambitgate.keygen("wiki", password="")
    ambitgate.build(pages, "wiki", key="wiki.key", **options)
    return pages, [Document(text, metadata={"source": "wiki:1"})]


def test_an_ingestion_key_signs_chunks_from_memory():
    ambitgate.keygen("ingest", password="")
    pages, documents = wiki("Laptops last 25 days.", ingestion_key="ingest.pub")
    gate, key = Gate(manifest="wiki", key="wiki.pub"), IngestionKey("ingest.key")
    signed = stamp(copy.deepcopy(documents), pages, gate.release, key=key)
    assert "25 days" in sent_by(store_of("chroma", signed).as_retriever(), gate)
    parents = parents_of(signed, parent_splitter=stamping(splitter(15), key=key))
    assert "Laptops" in sent_by(parents, gate)
    forged = stamp([Document("99 days", metadata=signed[0].metadata)], pages)
    with pytest.raises(Denied, match="chunk_unsigned"):
        sent_by(Fixed(documents=forged), gate)


@pytest.mark.parametrize("shared", [True, False], ids=["one store", "two stores"])
def test_one_chain_draws_on_two_corpora(gate, shared):
    pages, documents = wiki("Laptops last four years.")
    gates = [gate, Gate(manifest="wiki", key="wiki.pub")]
    parts = [stamped(gate, ["leave.md"]), stamp(documents, pages, gates[1].release)]
    if shared:
        retriever = filtered(store_of("chroma", parts[0] + parts[1]), [it.release for it in gates])
    else:
        each = [
            filtered(store_of("chroma", a), b.release) for a, b in zip(parts, gates, strict=True)
        ]
        retriever = EnsembleRetriever(retrievers=each)
    sent = sent_by(retriever, gates)
    assert PAGES["leave.md"] in sent
    assert "four years" in sent
    wiki("Laptops last five years.")
    assert sent_by(retriever, gates) == f"{PAGES['leave.md']}\nrules"


@pytest.mark.parametrize("kind", STORES)
def test_a_guarded_store_gates_each_search_and_offers_no_other_way_to_read(gate, corpus, kind):
    store, model = guard(store_of(kind), gate), Model()
    index(stamped(gate), InMemoryRecordManager("chunks"), store, key_encoder=index_key)
    chain = guard(RunnableLambda(lambda it: join(store.similarity_search(it))) | model, gate)
    ask(chain)
    assert len(records("assembly")[0]["chunk_ids"]) == 4
    corpus.publish("edited")
    for search in (
        chain.invoke,
        store.as_retriever().invoke,
        store.max_marginal_relevance_search,
        lambda query: ask(RunnableLambda(store.asimilarity_search), "async"),
    ):
        with pytest.raises(Denied, match="FAIL"):
            search("rules")
    assert len(filtered(store, gate.release).invoke("rules")) == 3
    assert not hasattr(store, "get")
    assert replay() == (6, 0, 0)
