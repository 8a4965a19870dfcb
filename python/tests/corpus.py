"""A small corpus in four signed editions, and the journal as an auditor sees it."""

import json
import shutil
import subprocess
import time
from datetime import datetime, timezone
from pathlib import Path

import ambitgate

PAGES = {
    "leave.md": "# Leave\n\nEveryone has 28 days of paid leave a year, on top of public holidays.",
    "a/guide.md": "# Refunds\n\nA customer may return any order within 30 days of its delivery.",
    "b/guide.md": "# Travel\n\nTake the train wherever the whole journey lasts under five hours.",
    "phones.md": "---\nreview_in: 1 month\n---\nPage the engineer on call if you lose your phone.",
    "long.md": " ".join(f"Rule {n} of the archive concerns shelf {n * 7}." for n in range(120)),
}
EDITED = {**PAGES, "leave.md": PAGES["leave.md"].replace("28", "30")}
SHORT = [name for name in PAGES if name != "long.md"]
DRAFT = "---\nstatus: draft\n---\nProposal: refund unused gift cards in cash."


def command(*arguments):
    done = subprocess.run(["ambitgate", *arguments, "--json"], capture_output=True, text=True)
    assert done.returncode != 2, done.stderr
    return json.loads(done.stdout)


def build(root, out, key, at=None, *flags):
    when = ["--at", at, "--reviewed", at] if at else ["--reviewed", _today()]
    defaults = ["--owner", "docs", "--max-age", "36500d", *when, *flags]
    return command("release", "build", root, "--out", out, "--key", key, *defaults)


def prepare(folder):
    """Signing is slow, so each edition is built once.

    In `lapsed`, phones.md has expired. `renamed` is `edited` under another release id.
    """
    command("release", "keygen", "--out", folder / "docs")
    editions = [("lapsed", PAGES, "2020-01-01"), ("first", PAGES, None), ("edited", EDITED, None)]
    for name, pages, at, *flags in [*editions, ("renamed", EDITED, None, "--release-id=next")]:
        for page, text in {**pages, "draft.md": DRAFT}.items():
            (folder / name / "docs" / page).parent.mkdir(parents=True, exist_ok=True)
            (folder / name / "docs" / page).write_text(text)
        build(folder / name / "docs", folder / name / "release", folder / "docs.key", at, *flags)
    return folder


class Corpus:
    """`docs`, `release` and `docs.pub` in the current directory."""

    def __init__(self, prepared):
        self.prepared = prepared
        shutil.copy(prepared / "docs.pub", ".")
        self.publish("first")

    def publish(self, edition):
        shutil.copytree(self.prepared / edition, ".", dirs_exist_ok=True)

    def candidates(self, pages=SHORT):
        release = ambitgate.Release("release", key="docs.pub")
        stamps = {page: ambitgate.stamp(Path("docs", page), "docs", release) for page in pages}
        return [ambitgate.candidate(f"{page}#0", stamp) for page, stamp in stamps.items()]


def records(kind, **query):
    return ambitgate.Gate().call("journal/log", kind=kind, **query)


def statuses():
    return [record["status"] for record in records("gate")]


def replay():
    """The counts of decisions replayed, mismatched and incomplete."""
    report = command("journal", "replay", "--key", "docs.pub")
    return report["replayed"], report["mismatched"], report["incomplete"]


def eventually(condition):
    deadline = time.monotonic() + 120
    while not (value := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.01)
    return value


def _today():
    return str(datetime.now(timezone.utc).date())
