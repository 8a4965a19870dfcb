import asyncio
import hashlib
import os
import pickle
import random
import shutil
import socket
import unicodedata
import uuid
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import ambitgate
import pytest
from ambitgate import Denied, Error, Gate
from corpus import build, command, records, replay, statuses


@pytest.fixture
def variables(monkeypatch):
    monkeypatch.setenv("CONTEXT_GOVERNANCE_MANIFEST", "release/manifest.json")
    monkeypatch.setenv("CONTEXT_GOVERNANCE_SIGNATURE", "release/manifest.sigstore.json")
    monkeypatch.setenv("CONTEXT_GOVERNANCE_VERIFY_KEY", "docs.pub")
    monkeypatch.setenv("VERIFIED_CONTEXT_GOVERNANCE_VERIFY_TIMEOUT_SECONDS", "120")
    monkeypatch.setenv("AMBITGATE_KEY_ONLY", "1")


@pytest.fixture(params=["embedded", "remote"])
def any_gate(request):
    if request.param == "embedded":
        return request.getfixturevalue("gate")
    url = request.getfixturevalue("server")
    return Gate(url=url, token=command("token", "create", "--role", "retriever")["token"])


def test_a_pass_and_its_assembly_replay(any_gate, corpus):
    admitted = any_gate.admit("r1", corpus.candidates())
    assembly = admitted.record_assembly(reversed(admitted.chunk_ids), "prómpt")
    assert assembly["context_sha256"] == hashlib.sha256("prómpt".encode()).hexdigest()
    assert records("assembly")[0]["chunk_ids"] == admitted.chunk_ids[::-1]
    assert replay() == (1, 0, 0)


def test_anything_but_a_pass_raises(any_gate, corpus):
    good = corpus.candidates()
    stale = [*good[1:], {**good[0], "source_content_sha256": "0" * 64}]
    for candidates, status in [(stale, "FAIL"), ([], "INSUFFICIENT_DATA"), (good * 2, "ERROR")]:
        with pytest.raises(Denied) as denied:
            any_gate.admit("r1", candidates)
        assert denied.value.status == status
        assert denied.value.evidence_id == records("gate")[-1]["id"]
        assert pickle.loads(pickle.dumps(denied.value)).decision == denied.value.decision


def test_a_denial_counts_its_chunks(gate, corpus):
    first, second, *_ = corpus.candidates()
    stale = {**first, "context_release_id": "old"}
    for candidates, counted in [([stale], "1 of 1 chunk"), ([stale, second], "1 of 2 chunks")]:
        with pytest.raises(Denied, match=f"FAIL: {counted} denied: 'leave.md' .owner 'docs'."):
            gate.admit("r1", candidates)


def test_a_candidate_takes_ids_and_metadata_as_stores_give_them(gate):
    stamp, ids = ambitgate.stamp("docs/leave.md", "docs", gate.release), [7, uuid.UUID(int=7)]
    admitted = gate.admit("r1", [ambitgate.candidate(it, stamp) for it in ids])
    assert admitted.chunk_ids == [str(it) for it in ids]
    admitted.record_assembly(ids, "prompt")
    assert records("assembly")[0]["chunk_ids"] == admitted.chunk_ids
    for unfit in (ambitgate.candidate("7", None), ambitgate.candidate(None, stamp)):
        assert gate.decide("r2", [unfit])["code"] == "candidate_invalid"


def test_a_bad_argument_is_not_placed_in_json_that_the_caller_never_saw(any_gate):
    with pytest.raises(Error) as raised:
        any_gate.call("explain", evidence_id=7)
    assert raised.value.code == "request_invalid"
    assert "line" not in raised.value.reason


def test_a_chunk_that_was_not_admitted_cannot_be_assembled(any_gate, corpus):
    with pytest.raises(Denied, match="chunk_not_admitted"):
        any_gate.admit("r1", corpus.candidates()).record_assembly(["other#0"], "prompt")


def test_an_unused_pass_is_abandoned_without_the_text_of_the_exception(gate, corpus):
    with pytest.raises(KeyError), gate.admit("r1", corpus.candidates()):
        raise KeyError("secret text")
    with gate.admit("r2", corpus.candidates()) as admitted:
        admitted.record_assembly([], b"prompt")
    assert [record["reason"] for record in records("abandoned")] == ["stopped by KeyError"]
    assert replay() == (2, 0, 0)


def test_concurrent_tasks_each_get_their_own_evidence(any_gate, corpus):
    candidates = corpus.candidates()

    async def request(n):
        async with await any_gate.aadmit(f"r{n}", candidates) as admitted:
            if n % 2:
                await admitted.arecord_assembly(admitted.chunk_ids, f"prompt {n}")
            return admitted.decision["request_id"]

    async def main():
        return await asyncio.gather(*map(request, range(20)))

    assert asyncio.run(main()) == [f"r{n}" for n in range(20)]
    assert (len(records("assembly")), replay()) == (10, (20, 0, 0))


def test_enforce_answers_as_the_command_does(variables, corpus):
    candidates = corpus.candidates()
    corpus.publish("edited")
    Path("candidates.json").write_text(repr(candidates).replace("'", '"'))
    ours = ambitgate.enforce("r1", candidates)
    theirs = command("gate", "candidates.json", "--request-id", "r1")
    assert ours.pop("evidence").keys() == theirs.pop("evidence").keys()
    assert ours == theirs
    assert (ours["status"], len(ours)) == ("FAIL", 8)


def test_enforce_demands_a_log_proof_as_cosign_does(variables, corpus, monkeypatch):
    candidates = corpus.candidates()
    assert ambitgate.enforce(uuid.uuid4(), candidates)["status"] == "PASS"
    monkeypatch.delenv("AMBITGATE_KEY_ONLY")
    decision = ambitgate.enforce("r1", candidates)
    assert decision["code"] == "signature_invalid"
    assert "AMBITGATE_KEY_ONLY" in decision["help"]


class Unprintable:
    def __str__(self):
        raise RuntimeError


def test_enforce_has_a_status_for_any_input(variables, corpus):
    good, rng = corpus.candidates()[0], random.Random(7)
    odd = [None, 1, 2.5, True, b"x", "", "\ud800", "x" * 5000, [], {}, {1: 2}, Unprintable()]
    inputs = [*odd, iter([good]), {"candidates": [good]}, *([it] for it in odd)]
    inputs += [[{**good, key: value}] for key in [*good, "text", 3] for value in odd]
    inputs += [[{k: v for k, v in good.items() if k != key}] for key in good]
    for candidates in inputs:
        decision = ambitgate.enforce(rng.choice(odd), candidates)
        assert decision["status"] == ("INSUFFICIENT_DATA" if candidates == [] else "ERROR")
    assert len(statuses()) == len(inputs)
    assert "/1/chunk_id" in ambitgate.enforce("r", [good, {**good, "chunk_id": 1}])["reason"]


@pytest.mark.parametrize(
    ("name", "value", "status"),
    [
        ("CONTEXT_GOVERNANCE_MANIFEST", "missing.json", "INSUFFICIENT_DATA"),
        ("CONTEXT_GOVERNANCE_VERIFY_KEY", "docs/leave.md", "ERROR"),
        ("VERIFIED_CONTEXT_GOVERNANCE_VERIFY_TIMEOUT_SECONDS", "nan", "ERROR"),
        ("AMBITGATE_HOME", "docs.pub/home", "ERROR"),
        ("AMBITGATE_URL", "no url", "ERROR"),
    ],
)
def test_enforce_has_a_status_for_any_setting(variables, corpus, monkeypatch, name, value, status):
    candidates = corpus.candidates()
    monkeypatch.setenv(name, value)
    assert ambitgate.enforce("r1", candidates)["status"] == status


def test_with_a_url_the_evidence_moves_to_the_server(variables, server, corpus, monkeypatch):
    token, candidates = command("token", "create", "--role", "retriever"), corpus.candidates()
    with monkeypatch.context() as patch:
        patch.setenv("AMBITGATE_HOME", "unused")
        patch.setenv("AMBITGATE_URL", server)
        assert ambitgate.enforce("r0", candidates)["status"] == "ERROR"
        patch.setenv("AMBITGATE_TOKEN", token["token"])
        decision = asyncio.run(ambitgate.aenforce("r1", candidates))
        ambitgate.record_assembly(decision["evidence"]["id"], ["leave.md#0"], "prompt")
        assert Gate(corpus="other").decide("r2", candidates)["code"] == "artifact_missing"
        with pytest.raises(Error, match="a server uses its own"):
            Gate(manifest="release", key="docs.pub")
    assert not os.path.exists("unused")
    assert records("assembly")[0]["caller"] == f"token:{token['id']}"
    assert replay() == (2, 0, 0)


def test_other_threads_run_while_a_call_waits_for_a_server(corpus):
    with socket.create_server(("127.0.0.1", 0)) as listener, ThreadPoolExecutor() as pool:
        gate = Gate(url=f"http://127.0.0.1:{listener.getsockname()[1]}", token="t")
        decision = pool.submit(gate.decide, "r1", corpus.candidates())
        with listener.accept()[0] as connection:
            assert connection.recv(4) == b"POST"
            assert not decision.done()
        assert decision.result()["code"] == "evidence_unavailable"


def test_stamps_are_those_of_a_build(corpus):
    name = unicodedata.normalize("NFD", "café/résumé.md")
    Path("docs", name).parent.mkdir()
    Path("docs", name).write_bytes(b"\xef\xbb\xbfone\r\ntwo\r\n")
    Path("docs/link.md").symlink_to("leave.md")
    build("docs", "release", corpus.prepared / "docs.key")
    shutil.move("docs", "moved")
    Path("docs").symlink_to("moved")
    candidates = corpus.candidates([name, "link.md", "a/../b/guide.md"])
    assert [it["source_id"] for it in candidates] == [
        "caf\xe9/r\xe9sum\xe9.md",
        "link.md",
        "b/guide.md",
    ]
    assert Gate(manifest="release", key="docs.pub").admit("r1", candidates)


def test_only_an_approved_version_gets_the_release_id(gate):
    Path("docs/leave.md").write_text("edited since the release")
    for page, keys in [("leave.md", 2), ("draft.md", 2), ("a/guide.md", 4)]:
        assert len(ambitgate.stamp(f"docs/{page}", "docs", gate.release)) == keys


@pytest.mark.parametrize("file", ["docs.pub", "docs/missing.md", "docs/a", "docs/../docs.pub"])
def test_what_is_no_file_of_the_corpus_has_no_stamp(file):
    with pytest.raises(Error, match="source_invalid"):
        ambitgate.stamp(file, "docs")


def test_a_release_is_verified_before_it_is_used():
    manifest = Path("release/manifest.json")
    manifest.write_bytes(manifest.read_bytes() + b" ")
    with pytest.raises(Error, match="signature_invalid"):
        ambitgate.Release("release", key="docs.pub")
