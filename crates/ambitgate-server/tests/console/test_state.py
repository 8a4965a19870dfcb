"""No view shows as true what is stale, or what did not happen."""

import json
import re

import pytest
from playwright.sync_api import expect
from reading import PHONE, button, call_each, sign_in, visit
from scene import SERVE

SILENT = "The server is not answering"


def test_every_view_notices_a_stopped_server_and_recovers(scene, page, console):
    scene.release({"leave.md": ("people", 30)})
    lease = scene.lease("worker", "Do the work.")
    passed = scene.gate("question-1", ["leave.md"])
    views = ["leases", f"leases/{lease}", "freshness", "evidence", f"evidence/{passed}"]
    tabs = [page.context.new_page() for _ in views]
    for tab, view in zip(tabs, views, strict=True):
        tab.goto(f"{page.url.partition('#')[0]}#/{view}")
        expect(button(tab, "Sign out")).to_be_visible()
        expect(tab.locator("main:not([aria-busy]) h1")).to_be_visible()
    searching, nothing = tabs[3], page.get_by_text("Nothing is waiting")
    expect(nothing).to_be_visible()
    expect(searching.locator("tbody tr").first).to_contain_text("question-1")

    with scene.server_stopped():
        searching.get_by_label("Request").fill("question-2")
        button(searching, "Search").click()
        for tab in [page, *tabs]:
            expect(tab.get_by_role("alert").last).to_contain_text(SILENT)
            expect(tab).to_have_title("No answer · ambitgate")
        expect(nothing).to_be_hidden()
        expect(page.get_by_text("None waiting")).to_be_hidden()
        expect(searching.locator("tbody tr")).to_have_count(0)

    expect(nothing).to_be_visible()
    expect(searching.get_by_text("No record matches")).to_be_visible()
    for tab in [page, *tabs]:
        expect(tab.get_by_role("alert")).to_have_count(0)


def test_a_call_that_never_ends_is_given_up_and_its_view_loaded_again(scene, page, console):
    scene.lease("worker", "Do the work.")
    page.clock.install()
    page.reload()
    expect(page.get_by_text("Nothing is waiting")).to_be_visible()
    page.route("**/v1/**", lambda _: None)
    with page.expect_request("**/lease/list"):
        page.get_by_role("link", name="Leases").click()
    page.clock.run_for(30_000)
    expect(page.get_by_role("heading", name="This cannot be shown")).to_be_visible()
    page.unroute("**/v1/**")
    page.clock.run_for(30_000)
    expect(page.get_by_role("link", name="worker")).to_be_visible()


def test_an_approver_can_sign_out_of_a_stopped_server(scene, page):
    with scene.serving(*SERVE) as server:
        page.goto(server["url"])
        sign_in(page, scene.token("approver")["token"])
        expect(page.get_by_text("Nothing is waiting")).to_be_visible()
        with scene.server_stopped():
            expect(page.get_by_role("alert")).to_contain_text(SILENT)
            button(page, "Sign out").click()
            expect(page.get_by_label("Token")).to_be_visible()


def test_the_leases_follow_the_journal_and_keep_the_focus(scene, page, console):
    parent = scene.lease("planner", "Plan the work.")
    child = scene.lease("worker", "Do the work.", "--parent", parent)
    console("Leases")
    titles = page.locator(".lease .title")
    expect(titles).to_have_text(["plannerlive", "workerlive"])
    page.get_by_role("link", name="planner").focus()

    scene.run("lease", "complete", child)
    scene.lease("brief", "Run out of time.", budget={"wall_clock_ms": 1500})
    expect(titles).to_have_text(["briefexpired", "plannerlive", "workercompleted"])
    expect(page.get_by_role("link", name="planner")).to_be_focused()


def test_a_lease_follows_the_journal(scene, page, console):
    lease = scene.lease("worker", "Do the work.")
    visit(page, f"leases/{lease}")
    expect(page.get_by_role("heading", level=1)).to_have_text("worker live")
    denied = page.get_by_role("region", name="Timeline").get_by_role("link", name="not_granted")
    # One record joins the list. More than a page of them must leave no gap in it.
    for numbers in ([0], range(1, 61)):
        denials = [{"action": {"tool": f"t{n}"}, "code": "tool_not_granted"} for n in numbers]
        call_each(page, "lease/denials", [{"lease_id": lease, "denials": denials}])
        expect(denied.first).to_contain_text(f" t{numbers[-1]} ")
    button(page, "Older records").click()
    expect(denied).to_have_text([re.compile(f" t{n} ") for n in reversed(range(61))])

    scene.run("lease", "stop", lease, "--reason", "enough")
    expect(page.get_by_role("heading", level=1)).to_have_text("worker stopped")
    expect(page.locator(".overview")).to_contain_text("Ended byoperatorReasonenough")
    expect(button(page, "Revoke…")).to_be_hidden()


def test_a_worker_has_left_only_what_its_parent_has(scene, page, console):
    parent = scene.lease("planner", "Plan the work.")
    scene.lease("worker", "Do the work.", "--parent", parent)
    scene.run("lease", "spend", parent, "--cost-usd", 5)
    console("Leases")
    costs = page.locator(".budget", has_text="Cost")
    worker = "Cost$0.00 left$0.00 spent"
    expect(costs).to_have_text(["Cost$0.00 left$5.00 of $5.00 spent", worker])
    expect(costs.last.locator("meter")).to_have_attribute("value", "1")
    page.get_by_role("link", name="worker").click()
    expect(costs).to_have_text([worker])
    expect(page.get_by_text("Capped by what a lease above it has left")).to_be_visible()


def test_revoking_a_lease_that_has_ended_says_who_ended_it(scene, page, console):
    lease = scene.lease("worker", "Do the work.")
    visit(page, f"leases/{lease}")
    button(page, "Revoke…").click()
    page.get_by_label("Reason, for the record").fill("mine")
    scene.run("lease", "revoke", lease, "--reason", "theirs")
    page.keyboard.press("Enter")
    said = re.compile("^Nothing changed.*It was revoked by operator at .* Reason: theirs$")
    expect(page.get_by_role("status")).to_have_text(said)
    expect(page.get_by_role("dialog")).to_be_hidden()


def test_an_approval_whose_reply_is_lost_is_still_yours(scene, page, console):
    lease = scene.lease("support agent", "Settle refund requests.")

    def lose_the_reply(route):
        route.fetch()
        # The agent uses the approval up, so that no request is left to ask about.
        assert json.loads(agent.communicate(timeout=120)[0])["decision"] == "allow"
        route.abort()

    page.route("**/approvals/approve", lose_the_reply)
    with scene.started(*scene.refund(lease, 1, "--wait")) as agent:
        card = page.get_by_role("article")
        with page.expect_event("requestfailed"):
            button(card, "Approve").click()
        expect(card.get_by_role("status")).to_contain_text("approved by you.")
        expect(card.get_by_role("alert")).to_have_count(0)


def test_a_card_says_what_ended_its_wait_and_moves_no_other(scene, page, console):
    page.set_viewport_size(PHONE)
    lease = scene.lease("support agent", "Settle refund requests.")
    ids = [scene.run(*scene.refund(lease, n), status=3)["approval"]["id"] for n in (1, 2, 3)]
    cards = page.get_by_role("article")
    expect(cards).to_have_count(3)
    place = cards.last.bounding_box()

    reason = "far too much " * 30
    scene.run("approvals", "reject", ids[0], "--reason", reason)
    call_each(page, "approvals/withdraw", [{"id": ids[1]}])
    scene.run("lease", "revoke", lease, "--reason", "went astray")
    expect(cards.get_by_role("status")).to_have_text(
        [
            f"rejected by operator. The agent is told. Reason: {reason}",
            "withdrawn by you. The call is no longer wanted.",
            "lease ended The call cannot run. Reason: went astray",
        ]
    )
    assert cards.last.bounding_box() == pytest.approx(place, abs=1)


def test_an_error_stays_in_its_own_card_on_a_phone(scene, page, console):
    page.set_viewport_size(PHONE)
    lease = scene.lease("support agent", "Settle refund requests.")
    for n in (1, 2):
        scene.run(*scene.refund(lease, n), status=3)
    first, second = (page.get_by_role("article").nth(n) for n in (0, 1))
    page.route("**/approvals/approve", lambda route: route.abort(), times=1)
    button(first, "Approve").click()
    expect(first.get_by_role("alert")).to_contain_text("The server cannot be reached")

    second.evaluate("card => card.scrollIntoView({ block: 'end' })")
    error = first.get_by_role("alert").bounding_box()
    assert error["y"] + error["height"] <= second.bounding_box()["y"]
    button(second, "Approve").click()
    expect(second.get_by_role("status")).to_contain_text("approved")

    place = second.evaluate("card => card.offsetTop")
    button(first, "Approve").click()
    expect(first.get_by_role("status")).to_contain_text("approved")
    expect(first.get_by_role("alert")).to_have_count(0)
    assert second.evaluate("card => card.offsetTop") == pytest.approx(place, abs=1)


def test_an_agents_backticks_and_spaces_are_shown_as_they_are(scene, page, console):
    scene.release({"leave.md": ("people", 30)})
    lease, path = scene.lease("worker", "Do the work."), "/srv/`id`  and `deny`/`"
    scene.gate("a`b`c", ["leave.md"], "--lease", lease)
    scene.run("lease", "check", lease, "--write", path, status=1)
    for view in (f"leases/{lease}", "evidence"):
        visit(page, view)
        expect(page.get_by_role("link", name="Request a`b`c: ")).to_be_visible()
        denial = page.get_by_role("link", name="path_outside_workspace")
        assert denial.inner_text() == f"Write {path} (path_outside_workspace)"
        expect(denial.locator("code")).to_have_count(0)
    denial.click()
    assert path in page.get_by_role("region", name="What was wrong").inner_text()
    assert path in page.get_by_role("heading", level=1).inner_text()


def test_a_lease_says_that_its_first_records_are_pruned(scene, page, console):
    lease = scene.lease("worker", "Do the work.")
    scene.run("lease", "check", lease, "--host", "evil.example", status=1)
    scene.run("journal", "archive", "archive")
    scene.run("journal", "prune", "--before", "1ms", "--archive", "archive")
    scene.run("lease", "check", lease, "--host", "worse.example", status=1)
    console("Leases")
    page.get_by_role("link", name="1 denial").click()
    expect(page.get_by_role("status")).to_contain_text("are pruned")
