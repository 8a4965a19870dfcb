"""The questions of someone who audits what models were told."""

import csv
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

from corpus import Corpus, assemble, day
from playwright.sync_api import Page, expect
from reading import button, call_each, rows, visit

Open = Callable[[str], None]


def released(scene: Any, name: str = "default") -> Corpus:
    corpus = Corpus(scene, name)
    corpus.write("leave.md", owner="people")
    corpus.write("pay.md", owner="people")
    corpus.release()
    return corpus


def saved(page: Page, label: str) -> Path:
    with page.expect_download() as download:
        button(page, label).click()
    return Path(download.value.path())


def test_one_screen_has_the_calls_that_held_a_page_as_a_list_csv_and_bundle(
    scene: Any, page: Page, console: Open
) -> None:
    corpus = released(scene)
    old, before = corpus.version("leave.md"), corpus.gate(page, "=before", "leave.md", "pay.md")
    assemble(page, before, "leave.md", "pay.md", times=51)
    assemble(page, corpus.gate(page, "only retrieved", "leave.md", "pay.md"), "pay.md")
    corpus.write("leave.md", 200, owner="people")
    corpus.release()
    assemble(page, before, "leave.md")
    new = corpus.version("leave.md")
    last = assemble(page, corpus.gate(page, "after", "leave.md"), "leave.md")

    console("Uses")
    page.get_by_label("Source").fill("leave.md")
    page.keyboard.press("Enter")
    page.get_by_role("link", name="Last 7 days").click()
    expect(page.get_by_label("From (UTC)")).not_to_have_value("")
    found = page.locator("tbody tr")
    expect(found.first).to_contain_text(f"after{new[:12]}")
    expect(found.last).to_contain_text(f"=before{old[:12]}")

    # A file has every call, though the screen has only its first page.
    with saved(page, "Download CSV").open(encoding="utf-8-sig") as lines:
        listed = [(it["request_id"], it["source_content_sha256"]) for it in csv.DictReader(lines)]
    assert listed == [("after", new), *[("'=before", old)] * 51]
    keys = ["--log-key", scene.run("journal", "key")["key"], "--key", "default.pub"]
    checked = scene.run("journal", "check-bundle", saved(page, "Download bundle"), *keys)
    assert checked["uses"] == scene.run("journal", "uses", "leave.md")["uses"]
    assert (len(checked["uses"]), checked["uses"][0]["id"]) == (52, last)

    button(page, "Earlier calls").click()
    expect(page.get_by_role("heading", level=2)).to_have_text(
        "52 model calls held leave.md, at 2 versions"
    )
    found.first.get_by_role("link").first.click()
    expect(rows(page, "In the prompt")).to_have_text([f"leave.md#0leave.md{new[:12]}"])


def test_no_calls_is_never_a_slip_of_the_finger_or_out_of_date(
    scene: Any, page: Page, console: Open
) -> None:
    corpus = released(scene)
    visit(page, "uses?source_id=Leave.md")
    expect(page.get_by_role("alert")).to_contain_text(re.compile("Did you mean .?leave.md"))
    visit(page, "uses?source_id=leave.md")
    expect(page.get_by_text("No model call held this source")).to_be_visible()
    assemble(page, corpus.gate(page, "question", "leave.md"), "leave.md")
    button(page, "Show them").click()
    expect(page.locator("tbody tr")).to_contain_text(["question"])


def test_an_export_has_what_the_same_search_shows(scene: Any, page: Page, console: Open) -> None:
    corpus = released(scene)
    for source_id in ("leave.md", "pay.md", "leave.md"):
        corpus.gate(page, "question", source_id)
    visit(page, f"evidence?source_id=leave.md&status=PASS&since={day(-1)}")
    links = page.locator("tbody a").evaluate_all("all => all.map((it) => it.hash.split('/')[2])")
    filters = ["--source", "leave.md", "--status", "PASS", "--since", day(-1)]
    exported = [it["id"] for it in scene.run("journal", "export", *filters)]
    assert len(links) == 2
    assert exported == links[::-1]


def test_a_refused_assembly_is_found_and_has_nothing_in_a_prompt(
    scene: Any, page: Page, console: Open
) -> None:
    corpus = released(scene)
    assemble(page, corpus.gate(page, "good", "leave.md"), "leave.md")
    stale = corpus.chunk("pay.md") | {"context_release_id": "earlier"}
    assemble(page, corpus.gate(page, "bad", "leave.md", stale), "leave.md")
    call_each(page, "model-call", [{"request_id": "plain", "context_sha256": "0" * 64}])

    console("Evidence")
    statuses = page.locator("tbody td:nth-child(2)")
    page.get_by_label("Request").fill("bad")
    button(page, "Search").click()
    expect(statuses).to_have_text(["refused", "FAIL"])
    page.get_by_label("Request").fill("")
    for status, count in (("accepted", 2), ("refused", 1)):
        page.get_by_label("Status").select_option(status)
        button(page, "Search").click()
        expect(statuses).to_have_text([status] * count)
    page.locator("tbody a").click()
    expect(rows(page, "Asked for, and not sent")).to_contain_text(["leave.md#0"])
    expect(page.get_by_text("In the prompt")).to_have_count(0)


def test_sources_of_one_name_in_two_corpora_are_told_apart(
    scene: Any, page: Page, console: Open
) -> None:
    for name, failures in (("default", 1), ("wiki", 2)):
        corpus = released(scene, name)
        assemble(page, corpus.gate(page, f"asked {name}", "leave.md"), "leave.md")
        for _ in range(failures):
            corpus.gate(page, "stale", corpus.chunk("pay.md") | {"context_release_id": "earlier"})

    labels = page.locator("tbody .entry")
    for view in ("evidence", "uses"):
        visit(page, f"{view}?source_id=leave.md")
        expect(labels).to_have_text(["wiki", "default"])
        page.get_by_label("Corpus").select_option("wiki")
        button(page, "Search").click()
        expect(labels).to_have_text(["wiki"])

    visit(page, "freshness?corpus=wiki")
    failing = rows(page, "Sources that fail the most requests")
    expect(failing.locator("td.number")).to_have_text(["2"])
    failing.get_by_role("link", name="pay.md").click()
    expect(labels).to_have_text(["wiki", "wiki"])


def test_two_dates_are_two_whole_days_unless_a_time_is_given(
    scene: Any, page: Page, console: Open
) -> None:
    corpus = released(scene)
    first, last = (
        corpus.gate(page, "dated", "leave.md")["evidence"]["decided_at"] for _ in range(2)
    )
    visit(page, "evidence?request_id=dated")

    def search(fields: dict[str, str]) -> None:
        for label, value in fields.items():
            page.get_by_label(label).fill(value)
        with page.expect_response(lambda it: it.url.endswith("journal/log")):
            button(page, "Search").click()
        expect(page.locator("main[aria-busy]")).to_have_count(0)

    search({"From (UTC)": first[:10], "To (UTC)": last[:10]})
    expect(page).to_have_url(re.compile(f"since={first[:10]}&until={last[:10]}$"))
    expect(page.locator("tbody tr")).to_have_count(2)
    search({"From, time of day": first[11:16], "To, time of day": last[11:16]})
    expect(page).to_have_url(re.compile(f"until={last[:13]}%3A{last[14:16]}$"))
    expect(page.locator("tbody tr")).to_have_count(2)
    search({"From (UTC)": day(2)})
    expect(page.get_by_role("alert")).to_contain_text("is later than the end")


def test_an_answer_says_when_records_are_pruned(scene: Any, page: Page, console: Open) -> None:
    corpus = released(scene)
    assemble(page, corpus.gate(page, "old", "leave.md"), "leave.md")
    scene.run("journal", "archive", "archive")
    assemble(page, corpus.gate(page, "new", "leave.md"), "leave.md")
    scene.run("journal", "prune", "--before", day(2), "--archive", "archive")
    for view in ("evidence", "uses"):
        visit(page, f"{view}?source_id=leave.md")
        expect(page.locator("tbody tr")).to_have_text([re.compile("new")])
        expect(page.get_by_text("This answer leaves them out")).to_contain_text("/archive")
        visit(page, f"{view}?source_id=leave.md&since={day(-1)}")
        expect(page.get_by_role("alert")).to_contain_text("pruned up to")
