"""Forks as a pre-loading server makes them: the gate is open, and other threads are using it.

Each case runs in an interpreter of its own, since the frameworks' threads do not survive a fork.
"""

import json
import subprocess
import sys

import pytest
from corpus import command, replay

WORKERS = """
import json, os, sys, threading
import ambitgate

gate, candidates = ambitgate.Gate(**json.loads(sys.argv[1])), json.loads(sys.argv[2])
stop, served = threading.Event(), []

def serve():
    admitted = gate.admit("request", candidates)
    served.append(admitted.record_assembly(admitted.chunk_ids, "prompt"))

def keep_serving():
    while not stop.is_set():
        serve()

serve()
threads = [threading.Thread(target=keep_serving) for _ in range(3)]
[thread.start() for thread in threads]
children = []
for _ in range(6):
    children.append(os.fork())
    if not children[-1]:
        os.chdir("/")
        [serve() for _ in range(5)]
        sys.exit()
stop.set()
[thread.join() for thread in threads]
assert [os.waitpid(child, 0)[1] for child in children] == [0] * 6
serve()
print(len(served) + 6 * 5)
"""


@pytest.mark.parametrize("backend", ["sqlite", "postgres", "server"])
def test_forked_workers_and_their_parent_lose_no_record(backend, corpus, request, monkeypatch):
    settings = {"manifest": "release", "key": "docs.pub"}
    if backend == "postgres":
        monkeypatch.setenv("AMBITGATE_STORE", request.getfixturevalue("postgres"))
    if backend == "server":
        url = request.getfixturevalue("server")
        settings = {"url": url, "token": command("token", "create", "--role", "retriever")["token"]}
    line = [sys.executable, "-c", WORKERS, json.dumps(settings), json.dumps(corpus.candidates())]
    served = int(subprocess.run(line, check=True, stdout=subprocess.PIPE, timeout=300).stdout)
    assert replay() == (served, 0, 0)
    assert subprocess.run(["ambitgate", "journal", "verify"]).returncode == 0
