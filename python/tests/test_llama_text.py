"""LlamaIndex: a chunk that is altered in its store is refused, and no other is."""

import datetime
import hashlib
import json
import random

import ambitgate
import pytest
from ambitgate import Denied, Error, IngestionKey, Snapshot
from ambitgate.llama_index import ReleaseStamp, guard, stamp, sync
from corpus import build, replay
from llama_index.core import StorageContext, VectorStoreIndex, load_index_from_storage
from llama_index.core.node_parser import SentenceSplitter, SentenceWindowNodeParser
from llama_index.core.postprocessor import MetadataReplacementPostProcessor
from llama_index.core.query_engine import CitationQueryEngine
from llama_index.core.schema import TextNode
from llama_kit import Embedding, Model, ask, engine_of, index_of, load, vector_store

WINDOW = [MetadataReplacementPostProcessor("window")]


def index_on(store, nodes):
    storage = StorageContext.from_defaults(vector_store=vector_store(store))
    return VectorStoreIndex(nodes, storage_context=storage, embed_model=Embedding())


def leave(gate, parser=None, **options):
    [document] = load(["leave.md"])
    document.metadata["summary"] = "28 days"
    return index_on(
        "chroma", stamp((parser or SentenceSplitter())([document]), "docs", gate.release, **options)
    )


def alter(index, change):
    """As someone with write access to Chroma would. `change` is given each node as a dict."""
    collection = index.vector_store.client
    found = collection.get()
    for chunk_id, metadata, text in zip(
        found["ids"], found["metadatas"], found["documents"], strict=True
    ):
        node = {**json.loads(metadata["_node_content"]), "text": text}
        change(node)
        collection.update(chunk_id, [0.5, 0.5], {"_node_content": json.dumps(node)}, node["text"])


def in_the_text(node):
    node["text"] = node["text"].replace("28 days", "99 days")


def in_shown_metadata(node):
    node["metadata"]["summary"] = "99 days"


def in_the_window(node):
    node["metadata"]["window"] = "99 days"


def in_a_template(node):
    node["text_template"] += " It is really 99 days."


def with_a_new_digest(node):
    in_the_text(node)
    node["metadata"]["ambitgate_chunk_sha256"] = hashlib.sha256(node["text"].encode()).hexdigest()


def with_no_metadata_stamp(node):
    in_shown_metadata(node)
    del node["metadata"]["ambitgate_metadata_stamp"]


@pytest.mark.parametrize("change", [in_the_text, in_shown_metadata, in_the_window, in_a_template])
def test_an_altered_chunk_is_refused(gate, change):
    index, model = leave(gate, SentenceWindowNodeParser.from_defaults()), Model()
    engines = [
        engine_of(index, gate, model, node_postprocessors=WINDOW),
        guard(CitationQueryEngine.from_args(index, model, similarity_top_k=9), gate),
    ]
    assert [ask(engine) for engine in engines] == ["an answer"] * 2
    alter(index, change)
    for engine in engines:
        with pytest.raises(Denied, match="chunk_altered"):
            ask(engine)
    assert (len(model.prompts), replay()) == (2, (4, 0, 0))


def test_metadata_that_was_added_after_the_stamp_is_neither_shown_nor_swapped_in(gate):
    def add(node):
        node["metadata"].update(note="99 days", window="99 days", ambitgate_corpus="99 days")
        node["excluded_llm_metadata_keys"] = []

    index, model = leave(gate), Model()
    alter(index, add)
    ask(engine_of(index, gate, model, node_postprocessors=WINDOW))
    assert "summary: 28 days" in model.prompts[0]
    assert "99 days" not in model.prompts[0]


@pytest.mark.parametrize("change", [with_a_new_digest, with_no_metadata_stamp])
def test_with_an_ingestion_key_write_access_to_the_store_is_not_enough(gate, corpus, change):
    keys = corpus.prepared
    build("docs", "release", keys / "docs.key", None, "--ingestion-key", keys / "docs.pub")
    with pytest.raises(Error, match="ingestion key"):
        leave(gate)
    index, model = leave(gate, key=IngestionKey(keys / "docs.key")), Model()
    ask(engine_of(index, gate, model))
    alter(index, change)
    with pytest.raises(Denied, match="chunk_signature_invalid"):
        ask(engine_of(index, gate, model))
    assert len(model.prompts) == 1


def test_whole_documents_are_signed_by_the_last_transformation(gate, corpus):
    keys = corpus.prepared
    build("docs", "release", keys / "docs.key", None, "--ingestion-key", keys / "docs.pub")
    key = ambitgate.IngestionKey(keys / "docs.key")
    with pytest.raises(TypeError, match="ReleaseStamp"):
        stamp(load(), "docs", gate.release, key=key)
    steps = [SentenceSplitter(), ReleaseStamp(gate.release, key=key)]
    documents = stamp(load(), "docs")
    index = VectorStoreIndex.from_documents(
        documents, embed_model=Embedding(), transformations=steps
    )
    assert ask(engine_of(index, gate, Model())) == "an answer"


def test_a_sync_removes_an_altered_node_and_asks_for_its_source(gate):
    index = index_of(gate)
    [node] = [it for it in index.docstore.docs.values() if "28 days" in it.text]
    node.metadata["file_name"] = "99 days"
    index.docstore.add_documents([node])
    assert sync(index, gate.release)["reingest"] == ["leave.md"]
    assert ask(engine_of(index, gate, Model())) == "an answer"


@pytest.mark.parametrize("store", ["memory", "chroma", "qdrant"])
def test_no_metadata_that_a_store_keeps_is_taken_for_altered(gate, store):
    rng = random.Random(15)
    values = ["", " é\n", "\U0001f600", 0, -3, 1.0, 1e-9, 2**53, True, None, float("nan")]
    if store != "chroma":
        values += [(1, "a"), {10: 1, 2: [None]}, {"b": 1, "a": 2}, []]
    if store == "qdrant":
        values += [datetime.date(2020, 1, 2), datetime.datetime(2020, 1, 2, 3, 4)]
    nodes = [
        TextNode(
            text=f" Rule {n}.\r\n",
            metadata={key: rng.choice(values) for key in rng.sample("zyxwv", 4)},
            metadata_separator=rng.choice(["\n", "; "]),
        )
        for n in range(40)
    ]
    index = index_on(store, stamp(nodes, Snapshot("docs"), gate.release, file="docs/leave.md"))
    if store == "memory":
        index.storage_context.persist("saved")
        saved = StorageContext.from_defaults(persist_dir="saved")
        index = load_index_from_storage(saved, embed_model=Embedding())
    assert len(engine_of(index, gate, Model(), similarity_top_k=40).query("a").source_nodes) == 40
