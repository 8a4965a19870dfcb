"""Finding a lease, one's place in a list, and what a lease has used."""

import contextlib
import http.client
import json
import re

import deployment
import pytest
from playwright.sync_api import expect
from reading import button, call_each, rows, visit
from scene import POLICY, manifest

PROVIDER = """
[[rule]]
tool = "Read"
when = { "/path" = { pattern = "^docs/" } }
[[rule]]
tool = "Read"
needs = "read:anything"
[prices.some-model]
input = 3
output = 15
[credentials.model]
env = "MODEL_KEY"
hosts = ["127.0.0.1"]
meter = "anthropic"
[credentials.spare]
env = "MODEL_KEY"
hosts = ["spare.test"]
"""


class Model(deployment.Handler):
    def do_POST(self):
        self.body()
        answer = {"type": "message", "usage": {"input_tokens": 1000, "output_tokens": 2000}}
        self.reply(200, json.dumps(answer).encode(), ("content-type", "application/json"))


def test_a_lease_is_found_by_word_or_id_and_its_row_leads_to_its_denials(scene, page, console):
    planner = scene.lease("planner", "Plan the refunds.")
    worker = scene.lease("worker", "Settle one refund.", "--parent", planner)
    scene.run("lease", "complete", scene.lease("worker", "Sort the mail."))
    for host in ("evil.example", "worse.example"):
        scene.run("lease", "check", worker, "--host", host, status=1)

    console("Leases")
    found = page.locator(".lease .purpose")
    searches = {
        " REFUND": ["Settle one refund.", "Plan the refunds."],
        "nobody": [],
        worker[:8]: ["Settle one refund."],
        "work": ["Sort the mail.", "Settle one refund."],
    }
    for text, purposes in searches.items():
        page.get_by_role("searchbox").fill(text)
        page.keyboard.press("Enter")
        expect(found).to_have_text(purposes)
        expect(page.locator("main[aria-busy]")).to_have_count(0)
        expect(page.get_by_role("searchbox")).to_have_value(text.strip())
    page.get_by_role("link", name="Live", exact=True).click()
    expect(found).to_have_text(["Settle one refund."])

    expect(page.locator(".lease")).to_contain_text(f"{worker[:8]} under {planner[:8]}")
    page.get_by_role("link", name="2 denials").click()
    events = page.get_by_role("region", name="Timeline").get_by_role("listitem")
    expect(events).to_contain_text(["worse.example", "evil.example"])


def test_back_returns_to_the_place_in_either_list(scene, page, console):
    manifests = [manifest(f"agent {n}", "Do the work.") for n in range(60)]
    issues = [{"manifest": it, "workspace": str(scene.folder)} for it in manifests]
    leases = call_each(page, "lease/issue", issues)
    lists = [("Leases", "Older leases"), ("Evidence", "Older records")]
    for n, (view, older) in enumerate(lists, start=5):
        console(view)
        button(page, older).click()
        name = f"agent {n}" if view == "Leases" else "agent 34"
        link = page.get_by_role("main").get_by_role("link", name=re.compile(f"{name}\\b"))
        link.scroll_into_view_if_needed()
        place = link.bounding_box()["y"]
        link.click()
        expect(page.get_by_role("heading", level=1)).to_contain_text(name)
        scene.run("lease", "stop", leases[n]["lease_id"])
        scene.lease("newcomer", "Push the others down.")

        page.go_back()
        expect(link).to_be_focused()
        assert link.bounding_box()["y"] == pytest.approx(place, abs=1)
        if view == "Leases":
            assert link.locator("..").text_content() == f"{name}stopped"


def test_back_shows_a_search_with_its_own_words(scene, page, console):
    scene.lease("worker", "Do the work.")
    visit(page, "leases?search=worker")
    page.get_by_role("searchbox").fill("nobody")
    page.keyboard.press("Enter")
    expect(page.get_by_text("No lease matches")).to_be_visible()
    page.go_back()
    expect(page.get_by_role("link", name="worker")).to_be_visible()
    expect(page.get_by_role("searchbox")).to_have_value("worker")


def test_a_lease_shows_its_model_calls_credentials_and_rules(scene, page, console):
    with deployment.serving(Model) as port:
        scene.policy(f'providers = ["http://127.0.0.1:{port}"]\n{POLICY}{PROVIDER}')
        tools = ["Read", "credential:model", "credential:spare"]
        lease = scene.lease("writer", "Draft a reply.", tools=tools, hosts=["127.0.0.1"])
        visit(page, f"leases/{lease}")
        expect(rows(page, "Credentials")).to_contain_text(["not used"] * 2)

        scene.env["MODEL_KEY"] = "a-made-up-key"
        headers = {
            "proxy-authorization": f"Bearer {scene.run('lease', 'token', lease)['token']}",
            "x-api-key": "ambitgate-stand-in-for-model-0000000000000000",
        }
        with scene.serving("proxy", "--listen", "127.0.0.1:0") as proxy:
            for _ in range(2):
                with contextlib.closing(http.client.HTTPConnection(proxy["address"])) as agent:
                    body = json.dumps({"model": "some-model", "max_tokens": 2000})
                    agent.request("POST", f"http://127.0.0.1:{port}/v1/messages", body, headers)
                    assert b"usage" in agent.getresponse().read()
            cells = rows(page, "Model calls").locator("td")
            expect(cells).to_have_text(["some-model", "2", "6,000", "$0.066"])

    cells = rows(page, "Credentials").locator("td")
    expect(cells).to_have_text(["model", "127.0.0.1", "2", "spare", "spare.test", "not used"])
    expect(rows(page, "Rules")).to_contain_text(["^docs/", "read:anythingnot held"])
    ruled = scene.run("lease", "check", lease, "--tool", "Read", "--arguments", "{}", status=1)
    events = page.get_by_role("region", name="Timeline").get_by_role("listitem")
    expect(events).to_contain_text(["by rule 2", "$0.033", "with credential:model"])
    page.get_by_role("link", name="Spent", exact=True).click()
    expect(events).to_have_text([re.compile("^model call.*used 3000 tokens")] * 2)

    events.first.get_by_role("link").click()
    about = page.get_by_role("main").locator(".facts").first
    expect(about).to_contain_text("Modelsome-modelCharged3,000 tokens, $0.033")
    about.locator("div", has_text="Allowed by").get_by_role("link").click()
    expect(about).to_contain_text("Credentialsmodel")
    visit(page, f"evidence/{ruled['evidence']['id']}")
    expect(rows(page, "Decided by")).to_have_text([re.compile("^Rule 2.*read:anything")])


def test_what_was_withheld_from_a_history_is_shown(scene, page, console):
    scene.release({"leave.md": ("people", 30), "old.md": ("people", -3)})
    lease = scene.lease("assistant", "Answer questions.")
    history = {"candidates": scene.candidates(["leave.md", "old.md"]), "screen": "history"}
    [decision] = call_each(page, "gate", [{**history, "lease_id": lease}])
    sent = {"context_sha256": "0" * 64, "withheld_messages": 2}
    passed = {"evidence_id": decision["evidence"]["id"], "chunk_ids": ["leave.md#0"]}
    call_each(page, "assemble", [{**sent, **passed}])
    first = {"request_id": "next", "lease_id": lease, "ungated": True}
    call_each(page, "model-call", [{**sent, **first}])

    visit(page, f"leases/{lease}")
    events = page.get_by_role("region", name="Timeline").get_by_role("listitem")
    expect(events).to_contain_text(["2 messages withheld ungated", "2 messages withheld"])
    page.get_by_role("link", name="1 withheld from history").click()
    withheld = re.compile("^Withheld chunk old.md#0 of old.md .*source_state_expired")
    expect(rows(page, "What was wrong")).to_have_text([withheld])
    expect(rows(page, "What followed")).to_contain_text("2 messages withheld")
