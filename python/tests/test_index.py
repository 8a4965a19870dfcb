"""Filters and syncs, through each store's own client."""

import json
import uuid
from pathlib import Path
from unittest.mock import Mock

import ambitgate
import chromadb
import psycopg
import pytest
from ambitgate import Denied, Snapshot
from ambitgate.index import Chroma, Pgvector, Qdrant, sync_all
from corpus import PAGES, build, command
from psycopg.rows import dict_row
from qdrant_client import QdrantClient, models


class InChroma:
    def __init__(self):
        self.client = chromadb.EphemeralClient()
        self.collection = self.client.create_collection(uuid.uuid4().hex, embedding_function=None)
        self.store = Chroma(self.collection)

    def put(self, chunks, texts=None):
        for at in range(0, len(chunks), 5000):
            ids, metadatas = zip(*list(chunks.items())[at : at + 5000], strict=True)
            documents = [texts[n] for n in ids] if texts else None
            self.collection.upsert(
                list(map(str, ids)), [[1, 0]] * len(ids), list(metadatas), documents
            )

    def query(self, where=None):
        found = self.collection.query([[1, 0]], n_results=100, where=where)
        return dict(zip(found["ids"][0], found["metadatas"][0], strict=True))


class InQdrant:
    def __init__(self, key=None, client=None):
        self.client, self.key = client or QdrantClient(":memory:"), key
        self.client.create_collection("chunks", models.VectorParams(size=2, distance="Dot"))
        self.store = Qdrant(self.client, "chunks", metadata_key=key)

    def put(self, chunks, texts=None):
        payloads = {n: {self.key: it} if self.key else dict(it) for n, it in chunks.items()}
        for n in payloads if texts else ():
            payloads[n]["page_content"] = texts[n]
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
    corpus.publish("renamed")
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


def test_a_filter_hides_an_edited_page_before_any_sync(index, corpus, gate):
    index.put(chunks(gate.release))
    corpus.publish("edited")
    decision = decide(gate, index.query(index.store.filter(gate.release)))
    assert (decision["status"], decision["candidate_count"]) == ("PASS", len(PAGES) - 1)


def test_a_sync_after_one_edit_writes_no_other_chunk(index, corpus, gate):
    index.put(chunks(gate.release))
    corpus.publish("edited")
    index.store.update, index.store.delete = Mock(), Mock(wraps=index.store.delete)
    assert index.store.sync(gate.release)["manifest_sha256"] == gate.release.edition
    index.store.update.assert_not_called()
    index.store.delete.assert_called_once_with(["0"])


def test_a_refused_docstore_leaves_the_index_alone(index, corpus, gate):
    parents = InChroma()
    index.put(chunks(gate.release))
    parents.put(chunks(gate.release, ["leave.md", "long.md"]))
    corpus.publish("edited")
    with pytest.raises(Denied, match="mass_delete"):
        sync_all([index.store, parents.store], gate.release)
    assert len(index.query()) == len(PAGES)
    sync_all([index.store, parents.store], gate.release, confirm_delete=1)
    assert (len(index.query()), len(parents.query())) == (len(PAGES) - 1, 1)


def test_an_altered_text_is_found_and_its_source_is_ingested_again(index, gate):
    pages = dict(enumerate([*PAGES, "leave.md"]))
    texts = {n: f"Part {n} says 25 days." for n in pages}
    stamps = {
        n: ambitgate.stamp(f"docs/{it}", Snapshot("docs"), gate.release, text=texts[n])
        for n, it in pages.items()
    }
    index.put(stamps, texts)
    assert index.store.audit(gate.release)["in_step"]
    index.put(stamps, {**texts, 0: texts[0].replace("25", "99")})
    report = index.store.sync(gate.release)
    assert (report["in_step"], report["text_faults"]) == (False, {"chunk_altered": 1})
    assert (report["reingest"], report["unchecked"]) == (["leave.md"], 0)
    assert sorted(index.query()) == ["1", "2", "3", "4", "5"]


def test_with_an_ingestion_key_a_new_digest_does_not_hide_an_altered_text(index, prepared, gate):
    key = ambitgate.IngestionKey(prepared / "docs.key")
    build("docs", "release", prepared / "docs.key", None, "--ingestion-key", "docs.pub")
    signed = ambitgate.stamp(
        "docs/leave.md", Snapshot("docs"), gate.release, text="25 days", key=key
    )
    digest = ambitgate.stamp("docs/leave.md", Snapshot("docs"), text="99 days")
    unsigned = {name: it for name, it in signed.items() if "signature" not in name}
    index.put({0: signed, 1: {**signed, **digest}, 2: unsigned}, ["25 days", "99 days", "25 days"])
    faults = index.store.sync(gate.release, confirm_delete=2)["text_faults"]
    assert faults == {"chunk_signature_invalid": 1, "chunk_unsigned": 1}
    assert list(index.query()) == ["0"]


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


class ChromaCloud:
    """A collection that takes and gives 300 records a call."""

    def __init__(self, collection):
        self.collection = collection

    def __getattr__(self, name):
        def call(**arguments):
            assert 0 < (arguments.get("limit") or len(arguments["ids"])) <= 300
            return getattr(self.collection, name)(**arguments)

        return call


def test_a_sync_keeps_within_the_limits_of_hosted_chroma(corpus, gate):
    index, [edited, kept] = InChroma(), chunks(gate.release, ["leave.md", "long.md"]).values()
    index.put({n: edited if n < 301 else kept for n in range(1204)})
    corpus.publish("renamed")
    store = Chroma(ChromaCloud(index.collection))
    report = store.sync(gate.release)
    assert (report["delete"], report["restamp"]) == (301, 903)
    assert store.audit(gate.release)["admitted"] == index.collection.count() == 903


class QdrantCloud(QdrantClient):
    """A collection in strict mode, which the local client does not enforce."""

    def __init__(self, **limits):
        super().__init__(":memory:")
        self.indexed = {}
        self.limits = models.StrictModeConfigOutput(
            enabled=True, unindexed_filtering_retrieve=False, **limits
        )

    def get_collection(self, name):
        info = super().get_collection(name)
        info.config.strict_mode_config, info.payload_schema = self.limits, dict(self.indexed)
        return info

    def create_payload_index(self, name, key, schema, wait):
        assert key not in self.indexed
        self.indexed[key] = schema

    def scroll(self, name, limit, **arguments):
        assert limit <= (self.limits.max_query_limit or limit)
        return super().scroll(name, limit=limit, **arguments)

    def query_points(self, name, vector, query_filter, **arguments):
        for it in [*query_filter.must, *(query_filter.must_not or [])]:
            assert self.indexed[it.key] == "keyword"
            assert len(getattr(it.match, "any", [])) <= (self.limits.condition_max_size or 1000)
        return super().query_points(name, vector, query_filter=query_filter, **arguments)


@pytest.mark.parametrize("limits", [{}, {"max_query_limit": 2, "condition_max_size": 2}])
@pytest.mark.parametrize("key", [None, "metadata"])
def test_filters_and_syncs_keep_within_the_limits_of_hosted_qdrant(key, limits, corpus, gate):
    index = InQdrant(key, QdrantCloud(**limits))
    corpus.publish("lapsed")
    index.put(chunks(gate.release))
    assert len(index.query(index.store.filter(gate.release))) == len(PAGES) - 1
    corpus.publish("edited")
    store = Qdrant(index.client, "chunks", metadata_key=key)
    assert store.sync(gate.release)["chunks"] == len(PAGES)
    assert decide(gate, index.query(store.filter(gate.release)))["status"] == "PASS"


def test_pgvector_serves_two_editions_until_one_is_retired(postgres, corpus, gate):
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


def test_the_commands_take_the_active_release_from_a_server(server, gate, monkeypatch):
    monkeypatch.setenv("AMBITGATE_TOKEN", command("token", "create", "--role=retriever")["token"])
    answer = command("index", "filter", "--for", "chroma", "--url", server)
    assert answer["manifest_sha256"] == gate.release.edition
    assert answer["filter"] == InChroma().store.filter(gate.release)
