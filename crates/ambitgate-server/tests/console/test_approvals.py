"""Answering the calls that wait, wherever they were made."""

import json
import subprocess
import sys

from playwright.sync_api import expect
from reading import button, call_each
from scene import manifest

# An MCP server that answers every request with its parameters.
ECHO = """
import json, sys
for request in map(json.loads, sys.stdin):
    content = [{"type": "text", "text": json.dumps(request["params"])}]
    answer = {"jsonrpc": "2.0", "id": request["id"], "result": {"content": content}}
    print(json.dumps(answer), flush=True)
"""
# Together they are close to the limit of 1 MiB.
LARGE = {
    "depth": json.loads("[" * 100 + "0," * 20_000 + "0" + "]" * 100),
    "hidden characters": "a\u200b" * 50_000,
    "lines": "a\n" * 50_000,
    "one word": "x" * 500_000,
    "values": [0] * 50_000,
}


def test_a_command_in_a_sandbox_runs_only_once_approved(scene, page, console):
    work = scene.folder / "work"
    work.mkdir()
    agent = manifest("tidier", "Tidy up.", commands=["sh", "touch"], write_paths=["**"])
    (work / "agent.json").write_text(json.dumps({**agent, "approvals": ["touch"]}))
    line = ["run", "agent.json", "--", "sh", "-c", "touch 'a b'; touch c"]
    with scene.started(*line, cwd=work) as run:
        first, second = (page.get_by_role("article", name="command touch").nth(n) for n in (0, 1))
        expect(first.get_by_label("Arguments")).to_contain_text('"a b"')
        assert not (work / "a b").exists()
        button(first, "Approve").click()
        button(second, "Reject").click()
        assert run.wait(timeout=120) == 126
    assert [(work / name).exists() for name in ("a b", "c")] == [True, False]


def test_the_gateway_forwards_what_is_approved_and_enter_rejects(scene, page, console):
    lease = scene.lease("support agent", "Settle refund requests.")
    line = ["mcp", "--lease", lease, "--name", "billing", "--", sys.executable, "-c", ECHO]
    with scene.started(*line, stdin=subprocess.PIPE) as gateway:

        def ask(amount):
            params = {"name": "refund", "arguments": {"amount": amount}}
            call = {"jsonrpc": "2.0", "id": amount, "method": "tools/call", "params": params}
            print(json.dumps(call), file=gateway.stdin, flush=True)
            return page.get_by_role("article").filter(has_text=f'"amount": {amount}')

        button(ask(40), "Approve").click()
        echoed = json.loads(gateway.stdout.readline())["result"]["content"][0]["text"]
        assert json.loads(echoed)["arguments"] == {"amount": 40}

        card = ask(900)
        card.get_by_label("Reason for rejecting").fill("too much")
        page.keyboard.press("Enter")
        expect(card.get_by_role("status")).to_contain_text("rejected by you")
        assert "a person rejected the action: too much" in gateway.stdout.readline()


def test_two_agents_of_one_name_have_different_cards(scene, page, console):
    (scene.folder / "elsewhere").mkdir()
    planner = scene.lease("planner", "Plan the work.")
    places = [("--parent", planner), ("--workspace", "elsewhere")]
    leases = [scene.lease("worker", "Do the work.", *place) for place in places]
    for lease in leases:
        scene.run(*scene.refund(lease, 1), status=3)
    expect(page.get_by_role("article")).to_contain_text(
        [
            f"Lease{leases[0][:8]}Delegated byplannerWorkspace{scene.folder}Asked",
            f"Lease{leases[1][:8]}Workspace{scene.folder}/elsewhereAsked",
        ]
    )


def test_the_largest_arguments_unfold_whole_into_few_elements(scene, page, console):
    lease = scene.lease("support agent", "Settle refund requests.")
    check = {"lease_id": lease, "tool": "billing/refund", "arguments": LARGE}
    call_each(page, "lease/check", [check])
    text = page.locator(".arguments")
    page.get_by_role("button", name="Show all arguments").click()
    expect(page.locator("button.primary")).to_be_enabled()

    # What took the time was an element for each piece, and laying all of them out.
    assert text.locator("*").count() < 3000
    is_laid_out = """(block) => {
        const child = block.appendChild(document.createElement("i"));
        return child.checkVisibility({ contentVisibilityAuto: true });
    }"""
    assert not text.locator(".block").last.evaluate(is_laid_out)
    shown = text.text_content()
    assert "\u200b" not in shown
    assert json.loads(shown.replace("\n", "")) == LARGE
