"""LlamaIndex: stamping, filtering and syncing."""

import hashlib
import json
from pathlib import Path

import ambitgate
import faiss
import pytest
from ambitgate import Denied, Error, Snapshot, Source
from ambitgate.llama_index import ReleaseStamp, filtered, guard, stamp, sync
from corpus import SHORT, build, records
from lifecycle.harness import new_database
from llama_index.core import Document, SimpleDirectoryReader, StorageContext, VectorStoreIndex
from llama_index.core.ingestion import IngestionPipeline
from llama_index.core.node_parser import HierarchicalNodeParser, SentenceSplitter, get_leaf_nodes
from llama_index.core.query_engine import RetrieverQueryEngine
from llama_index.core.retrievers import AutoMergingRetriever, QueryFusionRetriever
from llama_index.core.schema import TextNode
from llama_index.core.storage.docstore import SimpleDocumentStore
from llama_index.core.vector_stores import MetadataFilter, MetadataFilters
from llama_index.retrievers.bm25 import BM25Retriever
from llama_index.vector_stores.faiss import FaissVectorStore
from llama_kit import STORES, Embedding, Model, ask, engine_of, index_of, load, vector_store
from pypdf import PdfWriter

RELEASE_ID = "ambitgate_context_release_id"


@pytest.fixture
def store(request):
    """The name of a store, or the URL of a new database."""
    return (
        new_database(request.getfixturevalue("postgres"))
        if request.param == "postgres"
        else request.param
    )


@pytest.mark.parametrize("store", STORES)
def test_stamps_reach_neither_embeddings_nor_prompts(gate, store):
    embedding, model = Embedding(), Model()
    ask(engine_of(index_of(gate, store, embedding=embedding), gate, model))
    assert (len(embedding.texts), len(model.prompts)) == (4, 1)
    assert "ambitgate_" not in "".join(embedding.texts + model.prompts)


@pytest.mark.parametrize("store", ["chroma", "qdrant"])
def test_a_new_release_has_a_pipeline_embed_only_what_changed(gate, corpus, store):
    embedding, store = Embedding(), vector_store(store)
    steps = [SentenceSplitter(), embedding, ReleaseStamp(gate.release)]
    pipeline = IngestionPipeline(
        transformations=steps, docstore=SimpleDocumentStore(), vector_store=store
    )
    index = VectorStoreIndex.from_vector_store(store, embedding)

    def ingest():
        files = [f"docs/{page}" for page in [*SHORT, "draft.md"]]
        documents = SimpleDirectoryReader(input_files=files, filename_as_id=True).load_data()
        pipeline.run(documents=stamp(documents, "docs"))

    ingest()
    ask(engine_of(index, gate, Model()))
    corpus.publish("edited")
    embedding.texts.clear()
    ingest()
    sync(index, gate.release)
    assert ["30 days of paid leave" in text for text in embedding.texts] == [True]
    assert len(engine_of(index, gate, Model()).query("rules").source_nodes) == 4


@pytest.mark.parametrize("strategy", ["upserts", "duplicates_only"])
@pytest.mark.parametrize("store", ["chroma", "qdrant", "postgres"], indirect=True)
def test_a_pipeline_ingests_a_page_that_comes_back_after_a_sync(gate, corpus, store, strategy):
    pipeline = IngestionPipeline(
        transformations=[SentenceSplitter(), Embedding(), ReleaseStamp(gate.release)],
        docstore=SimpleDocumentStore(),
        docstore_strategy=strategy,
        vector_store=vector_store(store),
    )
    assert len(sync(pipeline, gate.release)["add"]) == 5
    documents = stamp(load(), "docs")
    pipeline.run(documents=documents, store_doc_text=False)
    corpus.publish("edited")
    assert sync(pipeline, gate.release)["delete"] == 1
    corpus.publish("first")
    assert [it.metadata["file_name"] for it in pipeline.run(documents=documents)] == ["leave.md"]
    assert sync(pipeline, gate.release)["admitted"] == 4
    assert not pipeline.run(documents=documents)


@pytest.mark.parametrize("store", ["memory", "chroma"])
def test_a_refresh_ingests_a_page_that_comes_back_after_a_sync(gate, corpus, store):
    index, documents = index_of(gate, store, SHORT[1:]), stamp(load(SHORT[:1]), "docs")
    assert index.refresh_ref_docs(documents) == [True]
    corpus.publish("edited")
    assert sync(index, gate.release)["delete"] == 1
    corpus.publish("first")
    assert index.refresh_ref_docs(documents) == [True]
    assert sync(index, gate.release)["admitted"] == 4
    assert index.refresh_ref_docs(documents) == [False]


def test_a_pipelines_cache_does_not_keep_an_old_release_id(gate, corpus):
    embedding, documents = Embedding(), stamp(load(["a/guide.md"]), "docs")
    pipeline = IngestionPipeline(transformations=[embedding, ReleaseStamp(gate.release)])
    for edition in ("first", "renamed"):
        corpus.publish(edition)
        [node] = pipeline.run(documents=[it.model_copy(deep=True) for it in documents])
        assert node.metadata[RELEASE_ID] == gate.release.id
    assert len(embedding.texts) == 1


@pytest.mark.parametrize("store", [*STORES, "faiss", "postgres"], indirect=True)
def test_a_sync_rewrites_the_metadata_and_the_node_content(gate, corpus, store):
    embedding, model = Embedding(), Model()
    index = index_of(gate, store, embedding=embedding)
    corpus.publish("renamed")
    with pytest.raises(Denied):
        ask(engine_of(index, gate, model))
    assert sync(index, gate.release)["reingest"] == ["leave.md"]
    retriever = filtered(index, gate.release, similarity_top_k=20)
    response = guard(RetrieverQueryEngine.from_args(retriever, model), gate).query("rules")
    assert (len(response.source_nodes), len(embedding.texts)) == (3, 4)
    assert "ambitgate_" not in model.prompts[0]


def test_a_sync_repairs_an_update_that_missed_the_node_content(gate, corpus):
    index = index_of(gate, "chroma", ["a/guide.md"])
    corpus.publish("renamed")
    collection = index.vector_store.client
    collection.update(collection.get()["ids"], metadatas=[{RELEASE_ID: gate.release.id}])
    with pytest.raises(Denied, match="context_release_mismatch"):
        ask(engine_of(index, gate, Model()))
    assert sync(index, gate.release)["restamp"] == 1
    assert ask(engine_of(index, gate, Model())) == "an answer"


@pytest.mark.parametrize("mode", ["sync", "async"])
@pytest.mark.parametrize("store", STORES)
def test_a_filter_hides_an_expired_source_and_keeps_the_users_own(gate, corpus, store, mode):
    corpus.publish("lapsed")
    index, model = index_of(gate, store), Model()
    with pytest.raises(Denied, match="source_state_expired"):
        ask(engine_of(index, gate, model), mode)
    names = [MetadataFilter(key="file_name", value=it) for it in ("leave.md", "phones.md")]
    own = MetadataFilters(filters=names, condition="or")
    if store == "memory":  # It takes no nested filters.
        either = MetadataFilter(key="file_name", value=[it.value for it in names], operator="in")
        own = MetadataFilters(filters=[either])
    retriever = filtered(index, gate.release, similarity_top_k=20, filters=own)
    ask(guard(RetrieverQueryEngine.from_args(retriever, model), gate), mode)
    assert model.prompts[0].count("file_path") == model.prompts[0].count("paid leave") == 1


def test_each_page_of_a_pdf_has_the_stamp_of_the_files_bytes(gate, corpus):
    pdf = PdfWriter()
    for _ in range(2):
        pdf.add_blank_page(100, 100)
    pdf.write("docs/two.pdf")
    Path("docs/saved.txt").write_bytes(b"\xef\xbb\xbfone\r\nbad byte \xff\r\n")
    build("docs", "release", corpus.prepared / "docs.key")
    documents = stamp(load(["two.pdf", "saved.txt"]), "docs", gate.release)
    files = [Path("docs", name) for name in ("two.pdf", "two.pdf", "saved.txt")]
    digests = [hashlib.sha256(file.read_bytes()).hexdigest() for file in files]
    assert [it.metadata["ambitgate_source_content_sha256"] for it in documents] == digests
    assert hashlib.sha256(documents[-1].text.encode()).hexdigest() != digests[-1]


def test_a_draft_is_left_out_and_named(gate, caplog):
    assert len(stamp(load(["leave.md", "draft.md"]), "docs", gate.release)) == 1
    assert "draft.md" in caplog.text


def test_old_text_never_gets_the_digest_of_todays_file(gate, corpus):
    documents = stamp(load(), "docs", gate.release)
    corpus.publish("edited")
    with pytest.raises(Error, match="another version"):
        stamp(documents, "docs", gate.release)


@pytest.mark.parametrize("form", [Snapshot, str])
def test_text_that_was_loaded_before_an_edit_gets_no_stamp(gate, corpus, form):
    sources, documents = form("docs"), load()
    corpus.publish("edited")
    with pytest.raises(Error, match="source_changed"):
        stamp(documents, sources, gate.release)


def test_documents_in_memory_are_released_and_stamped(corpus):
    pages = [Source("wiki:1", "Leave is 25 days.", owner="hr")]
    dates = {"reviewed": "2020-01-01", "max_age": "36500d"}
    ambitgate.build(pages, "wiki", key=corpus.prepared / "docs.key", **dates)
    gate, model = ambitgate.Gate(manifest="wiki", key="docs.pub"), Model()
    documents = [Document(text="Leave is 25 days.", metadata={"page": "wiki:1"})]
    documents = stamp(documents, pages, gate.release, path_key="page")
    ask(engine_of(VectorStoreIndex.from_documents(documents, embed_model=Embedding()), gate, model))
    assert "25 days" in model.prompts[0]


def stale_first(gate, store):
    """Thirty chunks of leave.md, which all rank above those of the other pages."""
    pages = ["leave.md"] * 30 + SHORT[1:]
    nodes = [
        TextNode(
            text=f"{page} {n}",
            metadata={"file_path": f"docs/{page}"},
            embedding=[0.5, 0.5 - n / 100],
        )
        for n, page in enumerate(pages)
    ]
    storage = StorageContext.from_defaults(vector_store=vector_store(store))
    nodes = stamp(nodes, Snapshot("docs"), gate.release)
    return VectorStoreIndex(nodes, storage_context=storage, embed_model=Embedding()), nodes


@pytest.mark.parametrize("store", [*STORES, "faiss", "postgres", "bm25"], indirect=True)
def test_a_filter_fills_the_places_of_stale_chunks_and_the_record_names_them(gate, corpus, store):
    index, nodes = stale_first(gate, store)
    if store == "bm25":
        retriever = filtered(BM25Retriever(nodes, similarity_top_k=2), gate.release)
    else:
        source = index.vector_store if store == "chroma" else index
        retriever = filtered(source, gate.release, similarity_top_k=2, embed_model=Embedding())
    engine = guard(RetrieverQueryEngine.from_args(retriever, Model()), gate)
    corpus.publish("edited")
    found = engine.query("leave").source_nodes
    assert ["leave" in it.text for it in found] == [False, False]
    [decision] = records("gate")
    assert decision["status"] == "PASS"
    assert "source_digest_mismatch" in json.dumps(decision)


def test_each_retriever_in_a_fusion_is_filtered(gate, corpus):
    index, nodes = stale_first(gate, "memory")
    parts = [index.as_retriever(), BM25Retriever(nodes)]
    fusion = QueryFusionRetriever(parts, Model(), similarity_top_k=2, num_queries=1)
    corpus.publish("edited")
    found = filtered(fusion, gate.release).retrieve("leave")
    assert ["leave" in it.text for it in found] == [False, False]


def test_a_mistaken_argument_is_named(gate):
    index = index_of(gate)
    for call in (filtered, sync, lambda _, it: ReleaseStamp(it)):
        with pytest.raises(TypeError, match=r"expected `gate\.release`"):
            call(index, gate)
    with pytest.raises(TypeError, match="similarity_top_k"):
        filtered(index, gate.release, k=7)


def test_what_is_guarded_is_not_filtered_afterwards(gate):
    with pytest.raises(TypeError, match="filter first"):
        filtered(guard(index_of(gate), gate), gate.release)


@pytest.mark.parametrize("store", ["memory", "chroma", "postgres"], indirect=True)
def test_a_new_release_id_reaches_the_parents(gate, corpus, store):
    parser = HierarchicalNodeParser.from_defaults(chunk_sizes=[4000, 400], chunk_overlap=0)
    nodes = stamp(parser(load(["long.md"])), "docs", gate.release)
    parents = StorageContext.from_defaults()
    parents.docstore.add_documents(nodes)
    storage = (
        parents
        if store == "memory"
        else StorageContext.from_defaults(vector_store=vector_store(store))
    )
    index = VectorStoreIndex(
        get_leaf_nodes(nodes), storage_context=storage, embed_model=Embedding()
    )
    merging = AutoMergingRetriever(index.as_retriever(similarity_top_k=20), parents)
    corpus.publish("renamed")
    if store != "memory":
        with pytest.raises(Error, match="have parents"):
            sync(index, gate.release)
    assert sync(index if store == "memory" else merging, gate.release)["restamp"]
    ask(guard(RetrieverQueryEngine.from_args(merging, Model()), gate))
    assert records("assembly")[0]["chunk_ids"] == [nodes[0].node_id]


def test_what_a_sync_cannot_reach_is_named(gate):
    nodes = stamp(SentenceSplitter()(load()), "docs", gate.release)
    graph = StorageContext.from_defaults(vector_store=FaissVectorStore(faiss.IndexHNSWFlat(2, 8)))
    index = VectorStoreIndex(nodes, storage_context=graph, embed_model=Embedding())
    for target in (index, filtered(BM25Retriever(nodes), gate.release)):
        with pytest.raises(TypeError, match=r"cannot sync .*(Faiss|BM25)"):
            sync(target, gate.release)
