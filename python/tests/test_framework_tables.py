"""The tables of the frameworks' pgvector stores, whose queries take each row's own stamp."""

import uuid
from pathlib import Path

import ambitgate
import psycopg
import pytest
from ambitgate.index import Pgvector
from corpus import PAGES, command
from langchain_core.documents import Document
from langchain_core.embeddings import DeterministicFakeEmbedding
from langchain_postgres import Column, PGEngine, PGVector, PGVectorStore
from llama_index.core.schema import TextNode
from llama_index.core.vector_stores import VectorStoreQuery
from llama_index.vector_stores.postgres import PGVectorStore as LlamaStore

EMBEDDING = DeterministicFakeEmbedding(size=2)


def langchain(store):
    def add(chunks):
        store.add_documents([Document(text, metadata=metadata) for text, metadata in chunks])

    def search():
        return [(it.id, it.metadata, it.page_content) for it in store.similarity_search("?", k=20)]

    return add, search


def pgvector(url):
    store = PGVector(EMBEDDING, connection=url.replace("postgres:", "postgresql+psycopg:"))
    return "langchain_pg_embedding", "document", *langchain(store)


def pgvector_store(url, columns=()):
    engine = PGEngine.from_connection_string(url.replace("postgres:", "postgresql+psycopg:"))
    own = [Column(name, "text") for name in columns]
    engine.init_vectorstore_table("chunks", vector_size=2, metadata_columns=own)
    store = PGVectorStore.create_sync(engine, EMBEDDING, "chunks", metadata_columns=list(columns))
    return "chunks", "content", *langchain(store)


def pgvector_store_with_columns(url):
    return pgvector_store(url, ["ambitgate_source_id", "ambitgate_context_release_id"])


def llama_index(url):
    store = LlamaStore(
        connection_string=url.replace("postgres:", "postgresql+psycopg2:"),
        async_connection_string=url.replace("postgres:", "postgresql+asyncpg:"),
        table_name="chunks",
        embed_dim=2,
    )

    def add(chunks):
        store.add([TextNode(text=text, metadata=it, embedding=[1, 0]) for text, it in chunks])

    def search():
        nodes = store.query(VectorStoreQuery([1, 0], similarity_top_k=20)).nodes
        return [(it.node_id, it.metadata, it.text) for it in nodes]

    return "data_chunks", "text", add, search


@pytest.fixture
def url(postgres):
    name = f"db{uuid.uuid4().hex}"
    with psycopg.connect(postgres, autocommit=True) as db:
        db.execute(f"CREATE DATABASE {name}")
    return f"{postgres.rpartition('/')[0]}/{name}"


@pytest.mark.parametrize(
    "kind", [pgvector, pgvector_store, pgvector_store_with_columns, llama_index]
)
def test_the_audit_agrees_with_the_gate_and_a_sync_repairs_the_table(kind, url, corpus, gate):
    table, text_column, add, search = kind(url)
    store = Pgvector(url.replace("postgres:", "postgresql+psycopg:"), table)

    def ingest(pages):
        texts = {f"docs/{it}": Path("docs", it).read_text() for it in pages}
        add(
            [
                (it, ambitgate.stamp(file, "docs", gate.release, text=it))
                for file, it in texts.items()
            ]
        )

    def passes():
        found = search()
        candidates = [ambitgate.candidate(id, metadata) for id, metadata, _ in found]
        decision = gate.decide("r", candidates, texts=[ambitgate.chunk_text(*it) for it in found])
        flags = ["--key=docs.pub", "--postgres", url, "--table", table, "--allow-missing"]
        assert command("index", "audit", "release", *flags)["in_step"] == (
            decision["status"] == "PASS"
        )
        return decision["status"] == "PASS"

    def sql(statement):
        with psycopg.connect(url) as db:
            return set(db.execute(statement).fetchall())

    ingest(PAGES)
    assert passes()
    store.sync(gate.release)
    before = sql(f"SELECT ctid, xmin::text FROM {table}")
    corpus.publish("edited")
    assert not passes()
    assert store.sync(gate.release)["reingest"] == ["leave.md"]
    assert len(sql(f"SELECT ctid, xmin::text FROM {table}") & before) == len(PAGES) - 1
    ingest(["leave.md"])
    assert passes()

    corpus.publish("renamed")
    assert not passes()
    assert store.sync(gate.release)["restamp"] == len(PAGES)
    assert passes()

    sql(f"UPDATE {table} SET {text_column} = replace({text_column}, 'paid', 'no') RETURNING 1")
    assert not passes()
    assert store.sync(gate.release)["text_faults"] == {"chunk_altered": 1}
    assert passes() and len(search()) == len(PAGES) - 1
