"""Filters and syncs, through each store's own client."""

import json
import uuid
from pathlib import Path

import ambitgate
import chromadb
import psycopg
import pytest
from ambitgate import Denied
from ambitgate.index import Chroma, Pgvector, Qdrant
from corpus import PAGES, command
from psycopg.rows import dict_row
from qdrant_client import QdrantClient, models


class InChroma:
    def __init__(self):
        self.client = chromadb.EphemeralClient()
        self.collection = self.client.create_collection(uuid.uuid4().hex, embedding_function=None)
        self.store = Chroma(self.collection)

    def put(self, chunks):
        for at in range(0, len(chunks), 5000):
            ids, metadatas = zip(*list(chunks.items())[at : at + 5000], strict=True)
            self.collection.upsert(list(map(str, ids)), [[1, 0]] * len(ids), list(metadatas))

    def query(self, where=None):
        found = self.collection.query([[1, 0]], n_results=100, where=where)
        return dict(zip(found["ids"][0], found["metadatas"][0], strict=True))


class InQdrant:
    def __init__(self, key=None):
        self.client, self.key = QdrantClient(":memory:"), key
        self.client.create_collection("chunks", models.VectorParams(size=2, distance="Dot"))
        self.store = Qdrant(self.client, "chunks", metadata_key=key)

    def put(self, chunks):
        payloads = {n: {self.key: it} if self.key else it for n, it in chunks.items()}
        points = [models.PointStruct(id=n, vector=[1, 0], payload=it) for n, it in payloads.items()]
        self.client.upsert("chunks", points)

    def query(self, where=None):
        points = self.client.query_points("chunks", [1, 0], query_filter=where, limit=100).points
        return {str(it.id): it.payload[self.key] if self.key else it.payload for it in points}


@pytest.fixture(params=["chroma", "qdrant", "nested qdrant"])
def index(request):
    if request.param == "chroma":
        return InChroma()
    return InQdrant("metadata" if "nested" in request.param else None)


def chunks(release, pages=PAGES):
    stamps = [ambitgate.stamp(Path("docs", page), "docs", release) for page in pages]
    return {n: {**stamp, "team": "mine"} for n, stamp in enumerate(stamps)}


def decide(gate, found):
    return gate.decide("r1", [ambitgate.candidate(*chunk) for chunk in found.items()])


def test_a_filter_hides_an_expired_source_and_a_draft(index, corpus, gate):
    corpus.publish("lapsed")
    index.put(chunks(gate.release))
    assert decide(gate, index.query())["status"] == "FAIL"
    index.put(chunks(gate.release, [*PAGES, "draft.md"]))
    decision = decide(gate, index.query(index.store.filter(gate.release)))
    assert (decision["status"], decision["candidate_count"]) == ("PASS", len(PAGES) - 1)
    corpus.publish("first")
    assert len(index.query(index.store.filter(gate.release))) == len(PAGES)


def test_a_sync_follows_the_plan_of_the_command(index, corpus, gate):
    stored = {**chunks(gate.release), 99: {"team": "another corpus"}}
    index.put(stored)
    corpus.publish("edited")
    lines = (json.dumps({"id": n, "metadata": it}) + "\n" for n, it in stored.items())
    Path("export.jsonl").write_text("".join(lines))
    plan = command("index", "sync", "release", "--key", "docs.pub", "--export", "export.jsonl")

    report = index.store.sync(gate.release)
    assert report == {name: plan[name] for name in report}
    assert (report["restamp"], report["delete"], report["reingest"]) == (4, 1, ["leave.md"])
    found = index.query(index.store.filter(gate.release))
    assert decide(gate, found)["status"] == "PASS"
    assert [it["team"] for it in found.values()] == ["mine"] * 4
    after = index.store.audit(gate.release)
    assert (after["admitted"], after["denied"], after["unstamped"]) == (4, 0, 1)


def test_a_mass_delete_changes_nothing_until_it_is_confirmed(index, corpus, gate):
    index.put(chunks(gate.release, ["leave.md", "leave.md", "long.md"]))
    before = index.query()
    corpus.publish("edited")
    with pytest.raises(Denied, match="confirm_delete=2"):
        index.store.sync(gate.release, confirm_delete=1)
    assert index.query() == before
    index.store.sync(gate.release, confirm_delete=2)
    assert list(index.query()) == ["2"]


def test_a_chunk_that_is_ingested_again_during_a_sync_is_kept(index, corpus, gate):
    index.put(chunks(gate.release))
    corpus.publish("edited")
    pages = index.store.pages

    def then_ingest():
        yield from pages()
        index.put(chunks(gate.release, ["leave.md"]))

    index.store.pages = then_ingest
    assert index.store.sync(gate.release)["delete"] == 1
    assert decide(gate, index.query())["admitted_chunk_ids"].count("0") == 1


def test_a_listing_that_breaks_off_changes_nothing(index, corpus, gate):
    index.put(chunks(gate.release))
    before, pages = index.query(), index.store.pages
    corpus.publish("edited")

    def then_break():
        yield from pages()
        raise ConnectionError

    index.store.pages = then_break
    with pytest.raises(ConnectionError):
        index.store.sync(gate.release)
    assert index.query() == before


def test_a_sync_pages_through_more_than_chroma_takes_in_a_call(gate):
    index, [stamp] = InChroma(), chunks(None, ["leave.md"]).values()
    count = index.client.get_max_batch_size() + 1
    index.put(dict.fromkeys(range(count), stamp))
    assert index.store.sync(gate.release)["restamp"] == count
    assert index.store.audit(gate.release)["admitted"] == count


def test_pgvector_serves_two_releases_until_one_is_retired(postgres, corpus, gate):
    store, first = Pgvector(postgres, "chunks"), ambitgate.Release("release", key="docs.pub")
    with psycopg.connect(postgres, autocommit=True, row_factory=dict_row) as db:
        db.execute("CREATE EXTENSION vector")
        db.execute("CREATE TABLE chunks (id int PRIMARY KEY, metadata jsonb, embedding vector(2))")
        for n, stamp in chunks(None, [*PAGES, *PAGES, "draft.md"]).items():
            db.execute("INSERT INTO chunks VALUES (%s, %s, '[1,0]')", [n, json.dumps(stamp)])

        def query(release):
            sql = "SELECT {columns} FROM {from} ORDER BY chunk.embedding <=> '[1,0]' LIMIT 20"
            return db.execute(sql.format(**store.filter(release))).fetchall()

        with pytest.raises(Denied, match="release_not_staged"):
            store.filter(first)
        assert store.sync(first)["delete"] == 1
        assert len(gate.admit("r1", query(first)).chunk_ids) == 10

        corpus.publish("edited")
        assert store.sync(gate.release)["held"] == 2
        assert gate.decide("r2", query(first))["status"] == "FAIL"
        assert len(gate.admit("r3", query(gate.release)).chunk_ids) == 8
        store.sync(gate.release, retire=True)
        assert store.audit(gate.release)["chunks"] == 8
