"""The questions of someone who owns pages."""

import re
from collections.abc import Callable
from typing import Any

from corpus import Corpus
from playwright.sync_api import Locator, Page, expect
from reading import broken_words, rows, visit

Open = Callable[[str], None]
FAILING = "Sources that fail the most requests"


def fact(page: Page, label: str) -> Locator:
    return page.locator(f"dt:text-is('{label}') + dd")


def sources(page: Page, region: str) -> Locator:
    return rows(page, region).locator("td:first-child")


def test_what_a_build_left_out_shows_with_its_owner_and_reason(
    scene: Any, page: Page, console: Open
) -> None:
    corpus = Corpus(scene)
    for n in range(22):
        corpus.write(f"old/{n:02}.md", -3, owner="people")
    corpus.write("plan.md", owner="product", status="draft")
    corpus.write("fresh.md", owner="product")
    corpus.release(days_ago=5)
    console("Freshness")
    expect(fact(page, "Expired")).to_have_text("22")

    corpus.release()
    failed = corpus.gate(page, "question", "old/00.md")
    expect(fact(page, "Expired")).to_have_text("22 22 of them left out")
    expect(page.get_by_label("Expired: 22 sources")).to_be_visible()
    left_out = rows(page, "Left out of the release")
    expect(left_out.first).to_contain_text("old/00.mdpeopleoverdueReview it")
    page.get_by_role("button", name="Show more").click()
    expect(left_out).to_have_count(23)
    expect(left_out.last).to_contain_text("plan.mdproductdraft")
    expect(rows(page, FAILING)).to_have_text([re.compile("^old/00.mdpeople1.*left out: overdue$")])

    visit(page, f"evidence/{failed['evidence']['id']}")
    wrong = page.get_by_role("region", name="What was wrong")
    expect(wrong).to_contain_text(re.compile("left it out as .?overdue.?; review it"))
    expect(wrong).not_to_contain_text("delete")


def test_choosing_one_of_two_owners_narrows_the_whole_page(
    scene: Any, page: Page, console: Open
) -> None:
    corpus = Corpus(scene)
    for source_id, days in {"shared/a.md": -3, "hr/b.md": 300, "legal/c.md": -3}.items():
        corpus.write(source_id, days)
    corpus.write("shared/draft.md", status="draft")
    corpus.write("legal/draft.md", status="draft")
    (corpus.root / "CODEOWNERS").write_text("/shared/ @hr @legal\n/hr/ @hr\n/legal/ @legal\n")
    corpus.release(days_ago=5)
    corpus.gate(page, "question", "shared/a.md", "legal/c.md")

    console("Freshness")
    expect(rows(page, "By owner")).to_have_text(["@legal2002", "@hr1011"])
    expect(page.get_by_label("Expired: 2 sources")).to_be_visible()
    rows(page, "By owner").get_by_role("link", name="@hr").click()

    expect(page.get_by_role("status")).to_contain_text("Only the sources of @hr")
    expect(fact(page, "Sources")).to_have_text("2 of 3")
    expect(page.get_by_label("Expired: 1 source")).to_be_visible()
    expect(sources(page, "Next to renew")).to_have_text(["shared/a.md", "hr/b.md"])
    expect(sources(page, "Left out of the release")).to_have_text(["shared/draft.md"])
    expect(sources(page, FAILING)).to_have_text(["shared/a.md"])
    page.get_by_role("link", name="Show all").click()
    expect(sources(page, FAILING)).to_have_count(2)


def test_a_fail_has_each_owner_beside_the_source(scene: Any, page: Page, console: Open) -> None:
    corpus = Corpus(scene)
    corpus.write("old.md", -3, owner=["Legal", "Finance"])
    corpus.write("fresh.md", owner="Doe, Jane")
    corpus.release(days_ago=5)
    failed = corpus.gate(page, "question", "fresh.md", "old.md")

    visit(page, f"evidence/{failed['evidence']['id']}")
    expect(page.get_by_role("region", name="What was wrong")).to_contain_text("Legal; Finance")
    links = rows(page, "Candidates").get_by_role("link")
    expect(links).to_have_text(["fresh.md", "Doe, Jane", "old.md", "Legal", "Finance"])
    links.last.click()
    expect(sources(page, "Next to renew")).to_have_text(["old.md"])


def test_the_remedy_for_a_page_that_holds_its_date_works(
    scene: Any, page: Page, console: Open
) -> None:
    corpus = Corpus(scene)
    corpus.write("leave.md", -3, owner="people")
    corpus.release(days_ago=5)
    indexed = corpus.chunk("leave.md")
    visit(page, f"evidence/{corpus.gate(page, 'question', indexed)['evidence']['id']}")
    remedy = "update its date, release again, and ingest it again"
    expect(page.get_by_role("region", name="What was wrong")).to_contain_text(remedy)

    corpus.write("leave.md", owner="people")
    corpus.release()
    statuses = [corpus.gate(page, "again", it)["status"] for it in (indexed, "leave.md")]
    assert statuses == ["FAIL", "PASS"]


def test_a_mistyped_owner_or_corpus_is_told_the_cause(
    scene: Any, page: Page, console: Open
) -> None:
    corpus = Corpus(scene)
    corpus.write("leave.md", 10, owner="people")
    corpus.release()
    causes = {
        "owner=poeple": "has the owner .?poeple.*Did you mean .?people",
        "corpus=dcos": "Corpus .?dcos.? has no release",
    }
    for query, cause in causes.items():
        visit(page, f"freshness?{query}")
        expect(page.get_by_role("alert")).to_have_text(re.compile(cause))
        expect(page.get_by_role("region")).to_have_count(0)


def test_a_manifest_whose_signature_is_gone_is_not_shown_as_another_corpus(
    scene: Any, page: Page
) -> None:
    files, other = Corpus(scene, "files"), Corpus(scene, "other")
    for corpus in (files, other):
        corpus.write(f"{corpus.name}.md", 10, owner="people")
    files.build()
    other.release()
    signature = scene.folder / "files-release" / "manifest.sigstore.json"
    with scene.console(page, "--manifest", "files-release", "--key", "files.pub"):
        visit(page, "freshness")
        expect(sources(page, "Next to renew")).to_have_text(["files.md"])
        signature.unlink()
        # First the page that is open notices, and then one that is loaded afresh.
        for _ in range(2):
            expect(page.get_by_role("alert")).to_contain_text(f"{signature.name}: no such file")
            expect(page.get_by_role("region")).to_have_count(0)
            page.reload()


def test_an_owner_or_a_source_is_searched_for_and_a_month_is_a_range(
    scene: Any, page: Page, console: Open
) -> None:
    corpus = Corpus(scene)
    corpus.write("hr/Leave.md", 300, owner="people")
    corpus.write("soon.md", 30, owner="security")
    corpus.write("later.md", 33, owner="security")
    corpus.release()
    console("Freshness")
    expect(sources(page, "Next to renew")).to_have_text(["soon.md", "later.md"])
    page.get_by_role("link", name="30 days").click()
    expect(sources(page, "Next to renew")).to_have_text(["soon.md"])
    expect(rows(page, "By owner")).to_have_text(["security0110", "people0010"])

    found = {"leave ": ["hr/Leave.md"], "SECUR": ["soon.md", "later.md"], "nothing": []}
    for text, expected in found.items():
        page.get_by_label("Owner or source").fill(text)
        page.keyboard.press("Enter")
        expect(page.get_by_role("status")).to_contain_text(f"that match “{text.strip()}”")
        expect(sources(page, "Next to renew")).to_have_text(expected)
    expect(page.get_by_text("No owner or source matches")).to_be_visible()


def test_a_corpus_that_is_activated_later_is_offered(scene: Any, page: Page, console: Open) -> None:
    first, later = Corpus(scene), Corpus(scene, "wiki")
    for corpus in (first, later):
        corpus.write("leave.md", owner="people")
    first.release()
    console("Freshness")
    later.release()
    page.get_by_role("group", name="corpus").get_by_role("link", name="wiki").click()
    expect(fact(page, "Corpus")).to_have_text("wiki")


def test_a_page_that_was_left_out_reads_plainly_at_any_width(
    scene: Any, page: Page, console: Open
) -> None:
    corpus = Corpus(scene)
    corpus.write("leave.md", owner="people")
    corpus.write("expenses.md", owner="Accounting", status="archivd")
    corpus.write("w" * 90 + ".md", owner="Communications", status="draft", last_reviewed="soon")
    corpus.write("welcome.md")
    corpus.release()
    corpus.gate(page, "question", "expenses.md", "welcome.md")
    console("Freshness")
    left_out = rows(page, "Left out of the release")
    expect(left_out.first).to_contain_text("Front matter, `status`: `archivd`")
    expect(left_out.filter(has_text="welcome.md")).to_contain_text("No owner")
    for width in (1280, 1030, 800, 360):
        page.set_viewport_size({"width": width, "height": 700})
        assert broken_words(page) == [], width
        assert page.evaluate("document.documentElement.scrollWidth") == width
