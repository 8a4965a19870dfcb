"""A signed corpus and a fresh home for each test, a server, and PostgreSQL."""

import os
import socket
import subprocess
import tempfile
from pathlib import Path

import ambitgate
import pytest
from corpus import Corpus, command, prepare

pytest.register_assert_rewrite("lifecycle.harness")

os.environ.update(ANONYMIZED_TELEMETRY="False", LANGSMITH_TRACING="false", DO_NOT_TRACK="1")
os.environ.update(LANGCHAIN_TRACING_V2="false", LANGSMITH_TRACING_V2="false", COSIGN_PASSWORD="")
TOOLS = Path(os.environ.get("AMBITGATE_TEST_TOOLS", Path(__file__).parents[2] / ".tools"))
NOBODY = 65_534


@pytest.fixture(scope="session")
def prepared(tmp_path_factory):
    return prepare(tmp_path_factory.mktemp("prepared"))


@pytest.fixture(autouse=True)
def corpus(prepared, tmp_path, monkeypatch):
    for name in list(os.environ):
        if name.startswith(("AMBITGATE_", "CONTEXT_GOVERNANCE_")):
            monkeypatch.delenv(name)
    monkeypatch.setenv("AMBITGATE_HOME", str(tmp_path / "home"))
    (tmp_path / "work").mkdir()
    monkeypatch.chdir(tmp_path / "work")
    return Corpus(prepared)


@pytest.fixture
def gate(corpus):
    return ambitgate.Gate(manifest="release", key="docs.pub")


@pytest.fixture
def server(empty_server):
    """The URL of a server on this test's home, with the release active."""
    command("release", "activate", "release", "--key", "docs.pub")
    return empty_server


@pytest.fixture
def empty_server(corpus):
    """The same, before any release is active."""
    serve = ["ambitgate", "serve", "--listen", "127.0.0.1:0"]
    with subprocess.Popen(serve, stdout=subprocess.PIPE, text=True) as process:
        try:
            yield process.stdout.readline().split()[-1]
        finally:
            process.terminate()


@pytest.fixture(scope="session")
def postgres():
    """The URL of a database, with pgvector available."""
    with tempfile.TemporaryDirectory() as folder:
        # The server refuses to run as root.
        programs, user = (TOOLS / "postgres").resolve(), {}
        if os.geteuid() == 0:
            user = {"user": NOBODY, "group": NOBODY, "extra_groups": []}
            os.chown(folder, NOBODY, NOBODY)

        def run(program, *arguments):
            line = [programs / "bin" / program, "-D", "data", *arguments]
            subprocess.run(line, cwd=folder, check=True, stdout=subprocess.DEVNULL, **user)

        with socket.create_server(("127.0.0.1", 0)) as probe:
            run("initdb", "-U", "postgres", "-A", "trust", "-E", "UTF8", "--no-locale", "--no-sync")
            port = probe.getsockname()[1]
        options = f"-h 127.0.0.1 -p {port} -k ''"
        run("pg_ctl", "start", "--wait", "--timeout=300", "-l", "log", "-o", options)
        yield f"postgres://postgres@127.0.0.1:{port}/postgres"
        run("pg_ctl", "stop", "-m", "immediate")
