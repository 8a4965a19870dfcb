"""Each view, used as a person uses it."""

import json
import re

from playwright.sync_api import expect
from reading import PHONE, button, call_each, rows

MARKUP = "<img src=x onerror=alert(1)><b>bold"


def test_a_waiting_call_appears_and_runs_once_approved(scene, page, console):
    expect(page.get_by_text("Nothing is waiting")).to_be_visible()
    lease = scene.lease("support agent", "Settle refund requests.")
    arguments = '{"account": 12345678901234567890123, "amount": 1.50}'
    with scene.started(*scene.refund(lease, arguments, "--wait")) as agent:
        card = page.get_by_role("article", name="tool billing/refund")
        expect(card).to_contain_text("Settle refund requests.")
        expect(card).to_contain_text('"account": 12345678901234567890123,')
        expect(card).to_contain_text('"amount": 1.50')
        assert agent.poll() is None

        button(card, "Approve").click()
        assert json.loads(agent.communicate(timeout=120)[0])["decision"] == "allow"
    expect(card.get_by_role("status")).to_contain_text("approved")
    [answer] = [it for it in scene.run("journal", "log") if it["kind"] == "approval.decided"]
    assert [answer["by"]] == [it["caller"] for it in call_each(page, "token/whoami", [{}])]


def test_rejecting_by_keyboard_tells_the_agent_why_and_moves_no_card(scene, page, console):
    lease = scene.lease("support agent", "Settle refund requests.")
    ids = [scene.run(*scene.refund(lease, n), status=3)["approval"]["id"] for n in (1, 2, 3)]
    cards = page.get_by_role("article")
    expect(cards).to_have_count(3)
    place = "card => card.offsetTop"
    last = cards.last.evaluate(place)

    cards.first.get_by_label("Reason for rejecting").fill("too much")
    page.keyboard.press("Tab")
    page.keyboard.press("Enter")
    expect(cards.first.get_by_role("status")).to_contain_text("rejected")
    assert "too much" in scene.run(*scene.refund(lease, 1), status=1)["reason"]
    scene.run("approvals", "approve", ids[1])
    expect(cards.nth(1).get_by_role("status")).to_contain_text("approved by operator")

    assert cards.last.evaluate(place) == last
    button(page, "Clear finished").click()
    expect(cards).to_have_count(1)


def test_long_arguments_are_approved_only_once_shown_whole(scene, page, console):
    lease = scene.lease("support agent", "Settle refund requests.")
    scene.run(*scene.refund(lease, json.dumps({"a": "x" * 5000, "z": "the tail"})), status=3)
    card = page.get_by_role("article")
    expect(button(card, "Approve")).to_be_disabled()
    card.get_by_role("button", name="Show all arguments").click()
    expect(card).to_contain_text("the tail")
    expect(button(card, "Approve")).to_be_enabled()


def test_a_lease_shows_its_grant_and_timeline_and_is_revoked(scene, page, console):
    scene.release({"leave.md": ("people", 30)})
    parent = scene.lease("planner", "Plan the work.")
    child = scene.lease("worker", "Do the work.", "--parent", parent, tools=["Read", "Write"])
    scene.gate("question-1", ["leave.md"], "--lease", child)
    scene.run("lease", "check", child, "--tool", "Read")
    scene.run("lease", "check", child, "--host", "evil.example", status=1)

    console("Leases")
    nested = page.locator("li", has_text="planner").locator("li", has_text="worker")
    expect(nested).to_contain_text("1 of 200")
    nested.get_by_role("link", name="worker").click()
    tools = rows(page, "Declared and granted").filter(has_text="Tools")
    expect(tools.locator("del")).to_have_text("Write")
    expect(tools.locator("td").last).to_have_text("Read")
    events = page.get_by_role("region", name="Timeline").get_by_role("listitem")
    lanes = {"Denied": "evil.example", "Asked": "Read only asked", "Told": "question-1"}
    expect(events).to_contain_text(list(lanes.values()))
    for lane, text in lanes.items():
        page.get_by_role("link", name=lane, exact=True).click()
        expect(events).to_have_text([re.compile(f"^{lane.lower()}.*{text}")])
    page.get_by_role("link", name="Did", exact=True).click()
    expect(events).to_have_count(0)

    page.get_by_role("link", name=parent).click()
    expect(page.get_by_role("heading", level=1)).to_have_text("planner live")
    button(page, "Revoke…").click()
    page.get_by_label("Reason, for the record").fill("went astray")
    page.keyboard.press("Enter")
    expect(page.get_by_role("heading", level=1)).to_have_text("planner revoked")
    ending = scene.run("lease", "show", child)["ending"]
    assert (ending["status"], ending["reason"]) == ("revoked", "went astray")


def test_freshness_leads_from_a_failing_source_to_its_requests(scene, page, console):
    console("Freshness")
    expect(page.get_by_text("No release is active")).to_be_visible()
    days = {"old.md": -3, "soon.md": 10, "later.md": 300}
    scene.release({**{it: ("people", days[it]) for it in days}, "keys.md": ("security", 11)})
    for request_id in ("first", "second"):
        scene.gate(request_id, ["old.md", "soon.md"], status=1)
    scene.gate("unrelated", ["keys.md"])

    console("Freshness")
    expect(rows(page, "By owner")).to_have_text(["people1110", "security0100"])
    expect(page.get_by_label("Expired: 1 source")).to_be_visible()
    expect(page.get_by_label(re.compile("Due by .*: 2 sources"))).to_be_visible()
    expect(rows(page, "Next to renew")).to_contain_text(["old.md", "soon.md", "keys.md"])
    rows(page, "By owner").get_by_role("link", name="security").click()
    expect(rows(page, "Next to renew")).to_have_text([re.compile("keys.md")])
    page.get_by_role("link", name="Show all").click()

    failing = rows(page, "Sources that fail the most requests")
    expect(failing).to_have_text([re.compile("^old.mdpeople2.*source.state.expired$")])
    failing.get_by_role("link", name="old.md").click()
    expect(page.locator("tbody tr")).to_have_text([re.compile("second"), re.compile("first")])


def test_a_decision_is_found_replayed_and_proved(scene, page, console):
    scene.release({"leave.md": ("people", 30), "old.md": ("people", -3)})
    failed = scene.gate("question-1", ["leave.md", "old.md"], status=1)
    passed = scene.gate("question-2", ["leave.md"])

    console("Evidence")
    found = page.locator("tbody tr")
    page.get_by_label("Source").fill("leave.md ")
    button(page, "Search").click()
    expect(found).to_have_count(2)
    page.get_by_label("To (UTC)").fill("2001-01-01")
    button(page, "Search").click()
    expect(page.get_by_text("No record matches")).to_be_visible()
    page.get_by_label("To (UTC)").fill("")
    page.get_by_label("Status").select_option("FAIL")
    button(page, "Search").click()
    expect(found).to_have_count(1)
    found.get_by_role("link").click()

    [finding] = scene.run("explain", failed)["findings"]
    wrong = page.get_by_role("region", name="What was wrong")
    expect(wrong).to_contain_text(f"Expected{finding['expected']}Actual{finding['actual']}")
    button(page, "Replay").click()
    expect(page.get_by_role("status")).to_contain_text("The replay matches the record")
    with page.expect_download() as download:
        button(page, "Download receipt").click()
    key = scene.run("journal", "key")["key"]
    scene.run("journal", "check-proof", download.value.path(), "--log-key", key)
    assert json.loads(download.value.path().read_text())["id"] == failed

    console("Evidence")
    page.get_by_label("Evidence id").fill(passed)
    page.keyboard.press("Enter")
    button(page, "Replay").click()
    expect(page.get_by_role("status")).to_contain_text("A PASS with no assembly")


def test_pages_of_records_join_without_gap_or_repeat(scene, page, console):
    lease = scene.lease("worker", "Do the work.")
    denials = [{"action": {"tool": f"t{n}"}, "code": "tool_not_granted"} for n in range(70)]
    call_each(page, "lease/denials", [{"lease_id": lease, "denials": denials}])
    console("Evidence")
    page.get_by_label("Status").select_option("deny")
    button(page, "Search").click()
    expect(page.get_by_role("link", name="Clear")).to_be_visible()
    button(page, "Older records").click()
    found = page.get_by_role("link", name="tool_not_granted")
    expect(found).to_have_text([re.compile(f" t{n} ") for n in reversed(range(70))])
    expect(button(page, "Older records")).to_have_count(0)


def test_markup_is_text_and_hidden_characters_show_in_every_view(scene, page, console):
    source = f"{MARKUP}.md"
    scene.release({source: (MARKUP, -3), "fresh.md": ("people", 30)})
    lease = scene.lease(MARKUP, f"{MARKUP} \u202eevil")
    scene.gate(MARKUP, [source], "--lease", lease, status=1)
    arguments = {MARKUP: "pay\u200b\U000e0041 \u00a0\x1b\n"}
    scene.run(*scene.refund(lease, json.dumps(arguments)), status=3)

    def shows(*texts):
        main = page.get_by_role("main")
        for text in texts:
            expect(main).to_contain_text(text)
        expect(main.locator("img, b")).to_have_count(0)
        assert "\u202e" not in main.text_content()

    shows(f"{MARKUP} U+202Eevil", f'"{MARKUP}": "payU+200B U+E0041 U+00A0\\u001b\\n"')
    console("Leases")
    shows(f"{MARKUP} U+202Eevil")
    page.get_by_role("link", name=MARKUP).click()
    shows("Declared and granted", f"Request {MARKUP}")
    console("Freshness")
    shows(source)
    page.get_by_role("link", name=source).first.click()
    shows(f"Requests that retrieved {source}")
    page.get_by_role("link", name="chunk denied").click()
    shows("What was wrong", f"{source}#0")


def test_no_view_is_wider_than_a_phone(scene, page, console):
    long = "w" * 90
    scene.release({f"{long}.md": (long, -3), "fresh.md": ("people", 30)})
    lease = scene.lease(long, long)
    failed = scene.gate(long, [f"{long}.md"], "--lease", lease, status=1)
    scene.run(*scene.refund(lease, json.dumps({long: long})), status=3)
    page.set_viewport_size(PHONE)
    views = ["approvals", "leases", f"leases/{lease}", "freshness", "evidence"]
    views += [f"freshness?owner={long}", f"uses?source_id={long}"]
    for view in [*views, f"evidence/{failed}"]:
        page.goto(f"{page.url.partition('#')[0]}#/{view}")
        page.reload()
        expect(page.get_by_role("main")).to_contain_text(long[:70])
        assert page.evaluate("document.documentElement.scrollWidth") == 360, view
