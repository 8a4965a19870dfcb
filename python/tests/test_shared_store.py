"""Syncs of corpora in memory: in a store that two of them share, and beside `index()`."""

import ambitgate
import pytest
from ambitgate import Denied, Release, Source, langchain, llama_index
from langchain_core.documents import Document
from langchain_core.indexing import InMemoryRecordManager, index
from langchain_kit import Embedding, store_of
from langchain_postgres import PGVector
from lifecycle.harness import new_database
from llama_index.core import StorageContext, VectorStoreIndex
from llama_index.core.schema import TextNode
from llama_kit import Embedding as LlamaEmbedding
from llama_kit import vector_store

HANDBOOK = {f"page {n}": f"handbook {n}" for n in range(12)}
WIKI = {name: f"wiki {name}" for name in ("page 0", "laptops", "phones", "desks")}


class LangChain:
    sync = staticmethod(langchain.sync)

    def __init__(self, kind):
        if kind.startswith("postgres:"):
            url = kind.replace("postgres:", "postgresql+psycopg:")
            self.store = PGVector(Embedding(), connection=url)
        else:
            self.store = store_of(kind)

    def ingest(self, pages, release):
        chunks = [Document(it.content, metadata={"source": it.id}) for it in pages]
        self.store.add_documents(langchain.stamp(chunks, pages, release))

    def texts(self):
        return {it.page_content for it in self.store.similarity_search("?", k=50)}


class LlamaIndex:
    sync = staticmethod(llama_index.sync)

    def __init__(self, kind):
        storage = StorageContext.from_defaults(vector_store=vector_store(kind))
        self.store = VectorStoreIndex([], storage_context=storage, embed_model=LlamaEmbedding())

    def ingest(self, pages, release):
        nodes = [TextNode(text=it.content, metadata={"file_path": it.id}) for it in pages]
        self.store.insert_nodes(llama_index.stamp(nodes, pages, release))

    def texts(self):
        return {it.text for it in self.store.as_retriever(similarity_top_k=50).retrieve("?")}


@pytest.fixture(params=["memory", "qdrant", "postgres"])
def kind(request):
    is_table = request.param == "postgres"
    return new_database(request.getfixturevalue("postgres")) if is_table else request.param


@pytest.fixture(params=[LangChain, LlamaIndex])
def shared(request, kind):
    return request.param(kind)


@pytest.fixture
def publish(prepared):
    def publish(texts, into=None, **options):
        pages = [Source(*it, owner="it", expires="2999-01-01") for it in texts.items()]
        ambitgate.build(pages, "out", key=prepared / "docs.key")
        release = Release("out", key="docs.pub", **options)
        if into:
            into.ingest(pages, release)
        return release

    return publish


def without(texts, name):
    return {key: it for key, it in texts.items() if key != name}


def test_a_sync_of_one_corpus_does_not_delete_the_other(shared, publish):
    handbook, _ = publish(HANDBOOK, shared), publish(WIKI, shared)
    for allowed in (0, 1000):
        with pytest.raises(Denied, match=r"other_corpus(.|\n)*a list"):
            shared.sync(shared.store, handbook, confirm_delete=allowed)
    assert shared.texts() == {*HANDBOOK.values(), *WIKI.values()}

    edited, withdrawn = {**HANDBOOK, "page 0": "edited"}, without(WIKI, "desks")
    reports = shared.sync(shared.store, [publish(edited), publish(withdrawn)])
    counts = [(it["chunks"], it["delete"], it["reingest"], it["add"]) for it in reports]
    assert counts == [(12, 1, ["page 0"], []), (4, 1, [], [])]
    assert shared.texts() == {*without(HANDBOOK, "page 0").values(), *withdrawn.values()}


@pytest.mark.parametrize("kind", ["chroma"])
def test_a_name_tells_apart_corpora_that_have_the_same_source_ids(shared, publish):
    german = {name: f"Handbuch {name}" for name in HANDBOOK}
    publish(HANDBOOK, shared, corpus="en")
    publish(german, shared, corpus="de")
    report = shared.sync(shared.store, publish(without(HANDBOOK, "page 3"), corpus="en"))
    assert (report["chunks"], report["delete"]) == (12, 1)
    assert shared.texts() == {*without(HANDBOOK, "page 3").values(), *german.values()}


@pytest.mark.parametrize("kind", ["postgres"], indirect=True)
def test_index_ingests_a_page_that_comes_back_to_a_table(kind, publish):
    store, manager = LangChain(kind).store, InMemoryRecordManager("chunks")
    pages = [Source(*it) for it in WIKI.items()]
    chunks = [Document(it.content, metadata={"source": it.id}) for it in pages]

    def added():
        stamped = langchain.stamp(chunks, pages, publish(WIKI))
        return index(stamped, manager, store, key_encoder=langchain.index_key)["num_added"]

    assert added() == 4
    langchain.sync(store, publish(without(WIKI, "desks")), record_manager=manager)
    assert added() == 1


def test_a_corpus_whose_pages_have_all_moved_is_deleted_for_the_exact_count(publish):
    shared = LangChain("memory")
    publish(WIKI, shared)
    moved = publish({f"new/{name}": text for name, text in WIKI.items()})
    assert shared.sync(shared.store, moved, confirm_delete=4)["delete"] == 4
    assert not shared.texts()
