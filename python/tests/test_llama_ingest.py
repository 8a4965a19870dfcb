"""LlamaIndex: stamping, filtering and syncing."""

import hashlib
from pathlib import Path

import pytest
from ambitgate import Denied, Error
from ambitgate.llama_index import ReleaseStamp, filtered, guard, stamp, sync
from corpus import SHORT, build
from llama_index.core import SimpleDirectoryReader, VectorStoreIndex
from llama_index.core.ingestion import IngestionPipeline
from llama_index.core.node_parser import SentenceSplitter
from llama_index.core.query_engine import RetrieverQueryEngine
from llama_index.core.storage.docstore import SimpleDocumentStore
from llama_index.core.vector_stores import MetadataFilter, MetadataFilters
from llama_kit import STORES, Embedding, Model, ask, engine_of, index_of, load, vector_store
from pypdf import PdfWriter

RELEASE_ID = "ambitgate_context_release_id"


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


def test_a_pipelines_cache_does_not_keep_an_old_release_id(gate, corpus):
    embedding, documents = Embedding(), stamp(load(["a/guide.md"]), "docs")
    pipeline = IngestionPipeline(transformations=[embedding, ReleaseStamp(gate.release)])
    for edition in ("first", "edited"):
        corpus.publish(edition)
        [node] = pipeline.run(documents=[it.model_copy(deep=True) for it in documents])
        assert node.metadata[RELEASE_ID] == gate.release.id
    assert len(embedding.texts) == 1


@pytest.mark.parametrize("store", STORES)
def test_a_sync_rewrites_the_metadata_and_the_node_content(gate, corpus, store):
    embedding, model = Embedding(), Model()
    index = index_of(gate, store, embedding=embedding)
    corpus.publish("edited")
    with pytest.raises(Denied):
        ask(engine_of(index, gate, model))
    assert sync(index, gate.release)["reingest"] == ["leave.md"]
    # The filter reads the store's own metadata, and the gate the node's.
    retriever = filtered(index, gate.release, similarity_top_k=20)
    response = guard(RetrieverQueryEngine.from_args(retriever, model), gate).query("rules")
    assert (len(response.source_nodes), len(embedding.texts)) == (3, 4)
    assert "ambitgate_" not in model.prompts[0]


def test_a_sync_repairs_an_update_that_missed_the_node_content(gate, corpus):
    index = index_of(gate, "chroma", ["a/guide.md"])
    corpus.publish("edited")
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
