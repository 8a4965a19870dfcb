"""Keys, releases and stamps, made in Python."""

import multiprocessing
from datetime import date, datetime, timedelta, timezone
from pathlib import Path

import ambitgate
import pytest
from ambitgate import Denied, Error, Snapshot, Source
from ambitgate._stamp import stamp_all
from corpus import PAGES, command

TODAY = datetime.now(timezone.utc).date()
DEFAULTS = {"owner": "docs", "reviewed": date(2026, 1, 1), "max_age": timedelta(days=36500)}


def page(id, content="Text", **stated):
    fresh = {"owner": "hr", "last_reviewed": TODAY, "review_in": timedelta(days=30)}
    return Source(id, content, **{**fresh, **stated})


def status(gate, metadata):
    return gate.decide("r", [ambitgate.candidate("1", metadata)])["status"]


def test_a_folder_gives_the_same_release_as_the_command():
    built = ambitgate.build("docs", "ours", at="2026-06-01", **DEFAULTS)
    flags = ["--owner=docs", "--reviewed=2026-01-01", "--max-age=36500d", "--at=2026-06-01"]
    assert built == command("release", "build", "docs", "--out", "theirs", *flags)
    assert (built["release_id"], built["source_count"]) == ("main", len(PAGES) - 1)


def test_sources_in_memory_go_from_a_new_key_to_a_pass_and_back():
    keys = ambitgate.keygen("wiki", password="secret")
    first, edited = [page("wiki:café", "25 days"), page("s3:a.pdf", b"%PDF\xff")], "30 days"
    ambitgate.build(first, "one", key=keys["private_key"], password="secret", release_id="wiki")
    ambitgate.activate("one", key=keys["public_key"], corpus="wiki")
    gate = ambitgate.Gate(corpus="wiki")
    stamps = [ambitgate.stamp(it, first, gate.release) for it in ("wiki:cafe\u0301", "s3:a.pdf")]
    assert [status(gate, it) for it in stamps] == ["PASS", "PASS"]

    built = ambitgate.build([page("wiki:café", edited), first[1]], "two", release_id="wiki")
    signed = ambitgate.sign("two", key="wiki.key", password="secret")
    assert signed["manifest_sha256"] == built["manifest_sha256"] and not built["signed"]
    ambitgate.activate("two", key="wiki.pub", corpus="wiki")
    assert [status(gate, it) for it in stamps] == ["FAIL", "PASS"]
    with pytest.raises(Denied, match="release_superseded"):
        ambitgate.activate("one", key="wiki.pub", corpus="wiki")
    ambitgate.activate("one", key="wiki.pub", corpus="wiki", rollback=True)
    assert [status(gate, it) for it in stamps] == ["PASS", "PASS"]


def test_a_release_is_activated_through_a_server(server, corpus):
    corpus.publish("edited")
    admin = {"url": server, "token": command("token", "create", "--role", "admin")["token"]}
    activated = ambitgate.activate("release", key="docs.pub", **admin)
    assert ambitgate.Gate(**admin).release.edition == activated["manifest_sha256"]


def test_sources_in_memory_meet_the_rules_of_a_folder():
    sources = [
        page("in", expires=datetime.now(timezone.utc) + timedelta(hours=1)),
        page("draft", status="In review"),
        page("front matter", "---\ndraft: true\n---\n"),
        page("late", owner=None, last_reviewed="2020-01-01"),
        page("pointer", "version https://git-lfs.github.com/spec/v1\noid sha256:4d7a\nsize 9\n"),
    ]
    built = ambitgate.build(iter(sources))
    reasons = {
        it["source_id"]: [it["reason"], *(also["reason"] for also in it.get("also", []))]
        for it in built["excluded"]
    }
    assert reasons == {
        "draft": ["draft"],
        "front matter": ["draft"],
        "late": ["no_owner", "overdue"],
        "pointer": ["placeholder"],
    }
    with pytest.raises(Denied, match="critical_source_excluded") as refusal:
        ambitgate.build([page("a"), page("b", status="draft", critical=True)], "out")
    assert refusal.value.decision["excluded"][0]["source_id"] == "b"
    assert not Path("out").exists()


@pytest.mark.parametrize(
    ("sources", "keywords", "message"),
    [
        ([page("é"), page("e\u0301")], {}, "two sources have this id"),
        ([page("")], {}, "its id is empty"),
        ([page("a")], {"max_age": "soon"}, "`max_age`: `soon` is not a length of time"),
        ([page("a")], {"release_id": ""}, "`release_id`: a release id has"),
        ([page("a")], {"register": "register.csv"}, "a register is for a folder"),
        ([page("a")], {"ingestion_key": "docs/leave.md"}, "name the `.pub` file"),
        ("absent", {}, "cannot read absent"),
    ],
)
def test_a_mistake_is_named(sources, keywords, message):
    with pytest.raises(Error, match=message):
        ambitgate.build(sources, "out", **keywords)
    assert not Path("out").exists()


def test_text_that_was_loaded_before_an_edit_does_not_get_the_new_stamp(corpus, gate):
    sources = Snapshot("docs")
    loaded = [{"source": f"docs/{name}"} for name in ("long.md", "leave.md")]
    corpus.publish("edited")
    with pytest.raises(Error, match=r"'leave\.md' has changed since the snapshot"):
        stamp_all(loaded, lambda it: it, str, sources, None, "source")
    assert list(loaded[1]) == ["source"]
    assert status(gate, ambitgate.stamp("docs/long.md", sources, gate.release)) == "PASS"
    assert status(gate, ambitgate.stamp("docs/leave.md", Snapshot("docs"), gate.release)) == "PASS"


def test_with_no_snapshot_old_text_is_known_by_its_words(gate):
    Path("docs/leave.md").write_text("# Leave\n\n1. You may **not** [carry](a.md) days over.\n")
    for text in ("You may not carry days over.", "Leave\n\n1. You may **not** [car"):
        assert "ambitgate_chunk_sha256" in ambitgate.stamp("docs/leave.md", "docs", text=text)
    with pytest.raises(Error, match="source_changed"):
        ambitgate.stamp("docs/leave.md", sources="docs", text="You may carry days over.")


def test_with_no_snapshot_a_long_file_s_chunks_come_in_any_order(gate):
    lines = [f"Rule {number} has [a link](to{number}.md) in it." for number in range(5000)]
    Path("docs/leave.md").write_text("\n".join(lines))
    for text in (lines[4999], lines[0], "Rule 2500 has a link in it.", "\n".join(lines)):
        assert "ambitgate_chunk_sha256" in ambitgate.stamp("docs/leave.md", "docs", text=text)
    with pytest.raises(Error, match="source_changed"):
        ambitgate.stamp("docs/leave.md", "docs", text="Rule 5000 has a link in it.")


def test_the_wrong_folder_is_named_as_the_likely_cause(gate, caplog):
    ambitgate.stamp("docs/leave.md", Snapshot("."), gate.release)
    assert "check that the sources are those of the release" in caplog.text


def test_a_file_that_is_newer_than_the_snapshot_is_left_out(caplog):
    sources = Snapshot("docs")
    Path("docs/new.md").write_text("New")
    loaded = [{"source": "docs/new.md"}, {"source": Path("docs/leave.md")}]
    assert stamp_all(loaded, lambda it: it, str, sources, None, "source") == loaded[1:]
    assert "docs/new.md" in caplog.text


def test_a_release_that_names_an_ingestion_key_passes_only_signed_chunks(prepared):
    keys, sources = ambitgate.keygen("ingest"), [page("wiki:1", "25 days")]
    built = ambitgate.build(sources, "out", key=prepared / "docs.key", ingestion_key="ingest.pub")
    assert built["ingestion_key"] == keys["fingerprint"]
    gate, key = ambitgate.Gate(manifest="out", key="docs.pub"), ambitgate.IngestionKey("ingest.key")

    def admit(metadata):
        texts = [ambitgate.chunk_text("1", metadata, "25 days")]
        return gate.admit("r", [ambitgate.candidate("1", metadata)], texts=texts)

    assert admit(ambitgate.stamp("wiki:1", sources, gate.release, text="25 days", key=key))
    with pytest.raises(Denied, match="chunk_unsigned"):
        admit(ambitgate.stamp("wiki:1", sources, gate.release))


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_a_forked_child_can_build_after_its_parent():
    ambitgate.build("docs", None, **DEFAULTS)
    fork = multiprocessing.get_context("fork")
    child = fork.Process(target=ambitgate.build, args=("docs", "out"), kwargs=DEFAULTS, daemon=True)
    child.start()
    child.join(120)
    assert child.exitcode == 0
