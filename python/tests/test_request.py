"""The core that every guard is built on, embedded and through a server."""

import asyncio
import json
import threading
from pathlib import Path

import ambitgate
import pytest
from ambitgate import Denied, Error, Gate, IngestionKey
from ambitgate._release import stamp_texts
from ambitgate._request import UNKNOWN, Chunk, Guard, Request, merge
from ambitgate._screen import ascreen, screen
from corpus import command, records, replay

LEAVE = "Everyone has 25 days of paid leave a year, on top of the public holidays."
PAGES = {
    "leave.md": LEAVE,
    "travel.md": "Take the train wherever the whole journey lasts under five hours.",
    "phones.md": "Page the engineer on call at once if you lose your work phone.",
}


class Site:
    """A corpus whose editions are activated one after another."""

    def __init__(self, prepared, connect, name="hr"):
        self.name, self.key = name, prepared / "docs.key"
        self.gate = connect(name)
        self.publish(PAGES)

    def build(self, pages, out, *flags):
        for name, text in pages.items():
            Path(self.name).mkdir(exist_ok=True)
            Path(self.name, name).write_text(text)
        defaults = ["--owner", "people", "--reviewed", "2020-01-01", "--max-age", "36500d"]
        command("release", "build", self.name, "--out", out, "--key", self.key, *defaults, *flags)

    def activate(self, out, *flags):
        command("release", "activate", out, "--key", "docs.pub", "--corpus", self.name, *flags)

    def publish(self, pages, *flags):
        self.build(pages, f"{self.name}-release", *flags)
        self.activate(f"{self.name}-release")

    def withdraw(self, name):
        self.publish({name: "---\nstatus: archived\n---\nGone."})

    def stored(self, name, key=None):
        path = Path(self.name, name)
        metadata, text = ambitgate.stamp(path, self.name, self.gate.release), path.read_text()
        stamp_texts([(metadata, text)], self.gate.release, key)
        return metadata, text

    def chunk(self, name, key=None):
        return Chunk.of(f"{name}#0", *self.stored(name, key), name)

    def request(self):
        return request_of(self.gate)


def request_of(gates):
    return Request(Guard(gates, None, None, None))


@pytest.fixture(params=["embedded", "remote"])
def connect(request):
    if request.param == "embedded":
        return lambda name: Gate(corpus=name)
    url = request.getfixturevalue("server")
    token = command("token", "create", "--role", "retriever")["token"]
    return lambda name: Gate(url=url, token=token, corpus=name)


@pytest.fixture
def site(prepared, connect):
    return Site(prepared, connect)


@pytest.fixture
def local(prepared):
    return Site(prepared, lambda name: Gate(corpus=name))


def is_clean():
    return replay()[1:] == (0, 0)


def screened():
    return [it["source_id"] for record in records("gate") for it in record.get("screened", ())]


def test_a_release_follows_its_gate_and_screening_is_recorded(site):
    release, index = site.gate.release, [site.chunk(name) for name in PAGES]
    first, asked = release.edition, []
    site.publish({"leave.md": "Everyone has 30 days."})
    assert (release.id, release.condition()) == ("main", ("main", []))
    assert release.edition != first

    found = screen(release, lambda count: asked.append(count) or index[:count], 1)
    assert (found.items, asked, records("gate")) == (["travel.md"], [1, 4], [])
    request = site.request()
    request.note(found)
    request.admit(found.kept)
    request.before_model_call(PAGES["travel.md"])
    assert screened() == ["leave.md"]
    assert "1 screened out" in records("gate")[0]["summary"]
    assert is_clean()


def test_screening_stops_at_its_limit_and_an_empty_result_is_recorded(local):
    stale, asked = local.chunk("leave.md"), []
    local.withdraw("leave.md")

    async def fetch(count):
        asked.append(count)
        return [stale] * count

    found = asyncio.run(ascreen(local.gate.release, fetch, 2, limit=20))
    assert (found.kept, asked) == ([], [2, 8, 20])
    request = local.request()
    request.note(found)
    with pytest.raises(Denied, match=r"(?s)`leave.md` .owner `people`.*as `archived`") as denied:
        request.admit([])
    assert (denied.value.status, screened()) == ("INSUFFICIENT_DATA", ["leave.md"])

    unused = local.request()
    unused.note(found)
    unused.close()
    assert screened() == ["leave.md"] * 2
    assert is_clean()


def test_an_activation_in_either_window_is_retried_but_a_plain_fail_is_not(site):
    index = [site.chunk(name) for name in PAGES]
    request = site.request()

    def retrieve():
        request.note(found := screen(site.gate.release, lambda count: index[:count], 3))
        return found.kept

    kept = retrieve()
    site.withdraw("leave.md")
    with pytest.raises(Denied, match="FAIL"):
        request.admit(kept)
    assert request.retry()
    request.admit(kept := retrieve())
    site.withdraw("travel.md")
    with pytest.raises(Denied, match=r"`travel.md` no longer passes.*owner is `people`"):
        request.before_model_call(" ".join(chunk.text for chunk in kept))
    assert request.retry()
    request.admit(retrieve())
    request.before_model_call(PAGES["phones.md"])
    assert records("assembly")[-1]["chunk_ids"] == ["phones.md#0"]
    # The prompt that was refused stays refused.
    with pytest.raises(Denied, match="chunk_stale"):
        request.before_model_call(PAGES["travel.md"])
    request.close()

    plain = site.request()
    with pytest.raises(Denied):
        plain.admit(index)
    assert not plain.retry()
    assert is_clean()


def test_no_screened_request_fails_while_editions_change(local):
    index = [local.chunk(name) for name in PAGES]
    local.build({}, "whole")
    local.build({"leave.md": "Changed."}, "changed")
    done, answers, failures = threading.Event(), set(), []

    def serve():
        while not done.is_set():
            request = local.request()
            while True:
                try:
                    request.note(found := screen(local.gate.release, lambda n: index[:n], 3))
                    request.admit(found.kept)
                    request.before_model_call(" ".join(chunk.text for chunk in found.kept))
                    answers.add(len(found.kept))
                    break
                except Error as error:
                    if not request.retry():
                        failures.append(error)
                        break
            request.close()

    threads = [threading.Thread(target=serve) for _ in range(3)]
    for thread in threads:
        thread.start()
    try:
        for edition in ["changed", "whole"] * 4:
            local.activate(edition, "--rollback")
    finally:
        done.set()
        for thread in threads:
            thread.join()
    assert (failures, answers) == ([], {2, 3})
    assert is_clean()


def turn(site, thread, page):
    """One turn of an agent. Each message is its text and its provenance."""
    request = site.request()
    request.admit([chunk := site.chunk(page)])
    thread += [("question", None), (chunk.text, request.provenance([chunk]))]
    withheld = request.judge_history([provenance for _, provenance in thread])
    sent = [message for at, message in enumerate(thread) if at not in withheld]
    context, history = " ".join(text for text, _ in sent), [it for _, it in sent]
    answer = request.before_model_call(context, history=history, withheld=len(withheld))
    thread.append(("answer", json.loads(json.dumps(answer))))
    request.close()
    return withheld


def test_history_is_withheld_with_every_answer_that_saw_it(site):
    thread = []
    assert turn(site, thread, "leave.md") == turn(site, thread, "travel.md") == set()
    named = [it["chunk_ids"] for it in records("assembly")]
    assert named == [["leave.md#0"], ["leave.md#0"], ["travel.md#0"]]

    # The new version's chunk has the old one's id, and holds all of its text.
    site.publish({"leave.md": LEAVE + " Ask first."})
    assert turn(site, thread, "leave.md") == turn(site, thread, "leave.md") == {1, 2, 5}
    assert screened() == ["leave.md"] * 2
    assert "with 3 messages withheld" in records("assembly")[-1]["summary"]
    # An answer is judged by itself when what it quotes has been trimmed away.
    trimmed = site.request()
    assert trimmed.judge_history([thread[5][1], thread[8][1]]) == {0}
    trimmed.close()
    assert is_clean()


def test_a_chunk_that_goes_stale_within_a_request_is_withheld_and_its_successor_is_not(local):
    request = local.request()
    request.admit([old := local.chunk("leave.md")])
    local.publish({"leave.md": LEAVE + " Ask first."})
    request.admit([new := local.chunk("leave.md")])
    history = [request.provenance([old]), request.provenance([new])]
    assert request.judge_history(history) == {0}
    request.before_model_call(new.text, history=history[1:])
    assert request.provenance() == history[1]
    with pytest.raises(Denied, match="FAIL"):
        request.before_model_call("It was 25 days.", history=history)


def test_an_answer_grows_with_pages_and_not_with_turns(local):
    thread = []
    for page in list(PAGES) * 5:
        turn(local, thread, page)
    assert len({len(provenance) for _, provenance in thread[8::3]}) == 1
    assert max(record["candidate_count"] for record in records("gate")) <= len(PAGES)


@pytest.mark.parametrize("unfit", [UNKNOWN, "", 7, {}, merge([]) + "\nnot a row", merge([7])])
def test_a_message_of_unknown_origin_is_never_sent(gate, unfit):
    request = request_of(gate)
    assert request.judge_history([None, merge([]), unfit]) == {2}
    with pytest.raises(Denied, match="provenance_unknown"):
        request.before_model_call("text", needs_pass=False, history=[unfit])


def test_a_call_with_no_pass_is_recorded(site):
    request = site.request()
    request.before_model_call("first turn", needs_pass=False)
    request.before_model_call("rewrite this", ungated=True)
    assert [it.get("ungated") for it in records("model_call")] == [None, True]
    with pytest.raises(Denied, match="no_pass"):
        request.before_model_call("an answer")
    assert replay() == (2, 0, 0)


def test_altered_text_is_denied_unless_it_was_edited_after_it_was_retrieved(local):
    metadata, text = local.stored("leave.md")
    good = Chunk.of("a", metadata, text, None)
    forged = Chunk.of("b", metadata, text.replace("25", "99"), None)
    cut = Chunk.of("c", metadata, text[:50], None)

    request = local.request()
    request.retrieved([good])
    assert request.admit([cut], edited=True).chunk_ids == ["a"]
    request.before_model_call(cut.text)
    for final, edited in [([good, forged], False), ([forged], True), ([cut], True)]:
        request = local.request()
        request.retrieved([forged, good])
        with pytest.raises(Denied, match=r"`leave.md` is not the text that was stamped; its owner"):
            request.admit(final, edited=edited)
    with pytest.raises(Denied, match="chunk_altered"):
        local.request().admit_fresh([forged])
    candidates, texts = [ambitgate.candidate(7, metadata)], [ambitgate.chunk_text(7, metadata, "")]
    assert local.gate.decide("r", candidates, texts=texts)["code"] == "chunk_altered"
    assert "25 days" not in json.dumps(command("journal", "log"))
    assert is_clean()


def test_an_ingestion_key_must_have_signed_each_chunk(site, prepared):
    unsigned, before = site.chunk("leave.md"), site.request()
    before.admit([unsigned])
    site.publish({}, "--ingestion-key", "docs.pub")
    with pytest.raises(Error, match="names an ingestion key"):
        site.chunk("leave.md")
    with pytest.raises(Denied, match="chunk_unsigned"):
        before.before_model_call(LEAVE)
    before.close()

    metadata, text = site.stored("leave.md", IngestionKey(prepared / "docs.key"))
    request = site.request()
    request.admit([signed := Chunk.of("a", metadata, text, None)])
    history = [before.provenance([unsigned]), request.provenance([signed])]
    request.before_model_call(text)
    later = site.request()
    assert later.judge_history(history) == {0}
    later.before_model_call("an answer", needs_pass=False, history=history[1:])

    forged = {key: it for key, it in metadata.items() if key != "ambitgate_chunk_sha256"}
    for stamp, words in [
        (forged, "99 days"),
        ({**metadata, "ambitgate_metadata_stamp": "x"}, text),
    ]:
        with pytest.raises(Denied, match="chunk_signature_invalid"):
            site.request().admit([Chunk.of("a", stamp, words, None)])
    assert is_clean()


def test_chunks_go_to_their_own_corpus_although_names_collide(site, prepared, connect):
    other = Site(prepared, connect, "eng")
    other.publish({"travel.md": "Engineers may fly."})
    gates = [site.gate, other.gate]
    ours, theirs = site.chunk("leave.md"), other.chunk("leave.md")
    metadata, text = other.stored("travel.md")
    del metadata["ambitgate_corpus"]
    request = request_of(gates)
    request.admit([ours, theirs, Chunk.of("unnamed", metadata, text, None)])
    request.before_model_call(f"{LEAVE} {text}")
    counts = [(it["corpus"], it["candidate_count"]) for it in records("gate")]
    assert counts == [("hr", 1), ("eng", 2)]

    other.withdraw("leave.md")
    whole = request_of(gates)
    with pytest.raises(Denied, match=r"'leave.md' .owner 'people'.: source_not_in"):
        whole.admit([ours, theirs])
    with pytest.raises(Denied):
        whole.before_model_call(LEAVE)
    whole.close()
    later = request_of(gates[::-1])
    assert later.judge_history([request.provenance([it]) for it in (ours, theirs)]) == {1}
    later.close()
    assert is_clean()
