"""One thread of questions, taken through an edit, a withdrawal, an expiry and a rollback."""

import asyncio
import inspect
import shutil
import subprocess
import uuid
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

import psycopg
import pytest
from ambitgate import Denied
from corpus import build, records, replay

FRESH = {
    "leave.md": "Everyone has 25 days of paid leave a year.",
    "refunds.md": "A customer may return any order within a month.",
    "phones.md": "Page the engineer on call if you lose your phone.",
    "travel.md": "Take the train for any journey under five hours.",
    "desks.md": "Book a desk by noon on the day before you come in.",
    "badges.md": "Visitors wear a yellow badge on every floor.",
}
EDITED = {**FRESH, "leave.md": "Everyone has 30 days of paid leave a year."}
WITHDRAWN = {page: fact for page, fact in EDITED.items() if page != "refunds.md"}
EDITIONS = {"fresh": FRESH, "edit": EDITED, "withdraw": WITHDRAWN, "expire": WITHDRAWN}
FACTS = sorted({*FRESH.values(), *EDITED.values()})
EXPIRING = "phones.md"


@dataclass(frozen=True)
class Row:
    shape: Callable
    """`shape(site, store)` returns a function that asks one question of one thread."""
    store: Callable
    """`store(site)` has `ingest(files)`, and a `sync(**options)` that gives None if it cannot."""
    served: bool = False
    filtered: bool = True
    remembers: bool = False

    def __str__(self):
        framework = self.shape.__module__.rpartition(".")[2].removesuffix("_shapes")
        names = [framework, self.shape.__name__, self.store.__name__]
        modes = ["served" if self.served else "embedded", "filtered" if self.filtered else "plain"]
        return "-".join(names + modes)


class Site:
    """What a shape and a store are built on."""

    def __init__(self, gate, filtered, fixture):
        self.gate, self.filtered, self._fixture = gate, filtered, fixture
        self.stack = ExitStack()
        self.loop = asyncio.new_event_loop()
        self.stack.callback(self.loop.close)
        self.calls = []
        self.sent_elsewhere = []
        """What has left the process for something other than a model, such as a reranker."""

    def on_the_loop(self, clean_up):
        self.stack.callback(lambda: self.loop.run_until_complete(clean_up()))

    def reply(self, received):
        """A mock model's answer. It quotes all that it can, as a real one might."""
        self.calls.append(received)
        return " ".join([f"[reply {len(self.calls)}]", *sorted(facts_in(received))])

    def postgres(self):
        return new_database(self._fixture("postgres"))


def new_database(server):
    """The URL of an empty database with pgvector."""
    name = f"db{uuid.uuid4().hex}"
    url = f"{server.rpartition('/')[0]}/{name}"
    for database, sql in {
        server: f"CREATE DATABASE {name}",
        url: "CREATE EXTENSION vector",
    }.items():
        with psycopg.connect(database, autocommit=True) as connection:
            connection.execute(sql)
    return url


def facts_in(text):
    return {fact for fact in FACTS if fact in text}


def succeeds(*arguments):
    subprocess.run(["ambitgate", *arguments], check=True, stdout=subprocess.DEVNULL)


def prepare(folder, key):
    """Builds the editions, a day apart. In the last one, the register's date has passed."""
    for day, (edition, pages) in enumerate(EDITIONS.items(), 1):
        docs = folder / edition / "docs"
        docs.mkdir(parents=True)
        for page, fact in pages.items():
            (docs / page).write_text(fact)
        if edition == "expire":
            (docs / "register.csv").write_text(f"Path,Next Review Date\n{EXPIRING},2020-02-01\n")
        build(docs, folder / edition / "release", key, f"2020-01-0{day}")
    return folder


class LifeCycle:
    def __init__(self, row, site, editions):
        self.row, self.site, self.editions = row, site, editions
        self.turns = 0

    def run(self):
        self.activate("fresh")
        self.store = self.row.store(self.site)
        self.indexed = set()
        self.ingest(sorted(FRESH))
        self.ask = self.row.shape(self.site, self.store)
        self.two_turns()
        for edition, *flags in (["edit"], ["withdraw"], ["expire"], ["fresh", "--rollback"]):
            self.activate(edition, *flags)
            self.turn()
            self.catch_up()
            self.two_turns()
        self.check_the_journal()

    def activate(self, edition, *flags):
        shutil.rmtree("docs")
        shutil.copytree(self.editions / edition, ".", dirs_exist_ok=True)
        succeeds("release", "activate", "release", "--key", "docs.pub", *flags)
        self.pages = EDITIONS[edition]
        expired = {FRESH[EXPIRING]} if edition == "expire" else set()
        self.approved = set(self.pages.values()) - expired

    def catch_up(self):
        """As the release job does: sync, then ingest what is new."""
        missing = sorted(page for page, fact in self.pages.items() if fact not in self.indexed)
        if (report := self.store.sync(confirm_delete=100)) is not None:
            assert report["restamp"] == 0
            assert sorted(report["reingest"] + report["add"]) == missing
            self.indexed &= set(self.pages.values())
        self.ingest(missing)

    def ingest(self, pages):
        if pages:
            self.store.ingest([str(Path("docs", page)) for page in pages])
            self.indexed |= {self.pages[page] for page in pages}

    def two_turns(self):
        first, second = self.turn(), self.turn()
        if self.row.remembers and first:
            question, answer, _ = first
            assert question in second[2]
            assert answer[answer.index("[reply") : answer.index("]") + 1] in second[2]

    def turn(self):
        """The question, the answer and all that the model received, unless it is rightly denied."""
        self.turns += 1
        question, before = f"Question {self.turns}: what are the rules?", len(self.site.calls)
        if denied := not self.row.filtered and not self.indexed <= self.approved:
            with pytest.raises(Denied, match="FAIL"):
                self.answer(question)
        else:
            answer = self.answer(question)
        received = "\n".join(self.site.calls[before:])
        assert facts_in(received) <= self.approved, f"stale text reached the model: {received}"
        assert facts_in(" ".join(self.site.sent_elsewhere)) <= self.approved
        self.site.sent_elsewhere.clear()
        assert "ambitgate_" not in received
        if denied:
            return None
        # After a rollback, the history may have more than the index.
        assert self.indexed & self.approved <= facts_in(answer) <= facts_in(received)
        return question, answer, received

    def answer(self, question):
        answer = self.ask(question)
        return self.site.loop.run_until_complete(answer) if inspect.isawaitable(answer) else answer

    def check_the_journal(self):
        calls = records("assembly", limit=1000) + records("model_call", limit=1000)
        digests = {it["context_sha256"] for it in calls}
        assert len(digests) >= len(set(self.site.calls))
        succeeds("journal", "verify")
        replayed, mismatched, incomplete = replay()
        assert replayed >= self.turns
        assert (mismatched, incomplete) == (0, 0)
