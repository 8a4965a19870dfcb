import asyncio
import inspect
import json
import os
import signal
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from ambitgate import Denied, Error, Gate
from corpus import command, eventually, records


def manifest(tools=("Read", "Write"), approvals=(), **budget):
    lists = {"read_paths": ["docs/**"], "write_paths": [], "hosts": [], "commands": ["git"]}
    return {
        "schema_version": "1.2",
        "agent": {"name": "tester", "kind": "external", "runtime_agent": "unknown"},
        "intent": {"purpose": "Test the bindings."},
        "allow": {"tools": list(tools), **lists},
        "deny": {"commands": [], "paths": ["docs/b/**"], "hosts": []},
        "budget": budget,
        "approvals": list(approvals),
    }


@pytest.fixture(params=["embedded", "remote"])
def issue(request, gate):
    """Issues a lease, and returns it as its holder has it."""

    def issue(manifest):
        lease = gate.issue(manifest)
        if request.param == "embedded":
            return lease
        return Gate(url=request.getfixturevalue("server"), token=lease.token()).lease(lease.id)

    return issue


def test_a_verdict_is_true_only_for_what_is_allowed(issue):
    lease = issue(manifest())
    Path("docs/link").symlink_to("b/guide.md")
    assert lease.check(read=Path("docs/leave.md"))
    assert lease.check(command="git")
    for action in [{"read": "docs/link"}, {"write": "docs/leave.md"}, {"tool": "Bash"}]:
        assert not lease.check(**action)
    with pytest.raises(Denied) as denied:
        lease.check(host="example.com").require()
    assert denied.value.decision["decision"] == "deny"
    with pytest.raises(Error, match="exactly one"):
        lease.check(tool="Read", command="git")


def test_a_child_narrows_and_spends_its_parents_budget(issue):
    parent = issue(manifest(tokens=100))
    Path("child.json").write_text(json.dumps(manifest(["Read", "Bash"])), encoding="utf-8-sig")
    with parent.delegate("child.json") as child:
        assert [bool(child.check(tool=it)) for it in ("Read", "Bash", "Write")] == [1, 0, 0]
        assert child.spend(tokens=70)["tokens"] == 30
        with pytest.raises(Denied):
            asyncio.run(parent.aspend(tokens=31))
    assert not child.check(tool="Read")
    with pytest.raises(Denied):
        parent.delegate(manifest(["Bash"]))


def test_a_decision_joins_the_timeline_of_a_live_lease(gate, corpus):
    lease = gate.issue(manifest())
    admitted = gate.admit("r1", corpus.candidates(), lease=lease)
    assert [it["id"] for it in records("gate", lease_id=lease.id)] == [admitted.evidence_id]
    lease.revoke("done")
    with pytest.raises(Denied):
        gate.admit("r2", corpus.candidates(), lease=lease)


def test_a_guarded_tool_runs_only_while_it_is_allowed(issue):
    lease, calls = issue(manifest(steps=2)), []

    @lease.tool
    def Read(value: object, cancelled: int = 1) -> None:
        """Reads."""
        calls.append(value)

    @lease.tool("Write")
    async def write(value):
        calls.append(value)

    with pytest.raises(Denied):
        lease.tool(calls.append)("a tool that was not granted")
    Read({(1, 2): float("nan"), "x": "\ud800"}, cancelled=2)
    asyncio.run(write(object()))
    with pytest.raises(Denied, match="steps"):
        Read("over the budget")
    assert len(calls) == 2
    assert (Read.__doc__, list(inspect.signature(Read).parameters)) == (
        "Reads.",
        ["value", "cancelled"],
    )


def pending():
    return Gate().call("approvals/list")


@pytest.mark.parametrize("answer", ["approve", "reject"])
def test_a_guarded_tool_waits_for_a_person(issue, answer):
    calls = []

    @issue(manifest(approvals=["Write"])).tool("Write")
    def write(path, mode="w"):
        calls.append(path)

    with ThreadPoolExecutor() as pool:
        call = pool.submit(write, "notes.md")
        [request] = eventually(pending)
        assert (request["arguments"], calls) == ({"path": "notes.md", "mode": "w"}, [])
        command("approvals", answer, request["id"])
        assert isinstance(call.exception(), Denied) == (answer == "reject")
    assert calls == (["notes.md"] if answer == "approve" else [])


def test_a_cancelled_task_withdraws_its_request(gate):
    @gate.issue(manifest(approvals=["Write"])).tool("Write")
    async def write():
        pytest.fail("nobody approved this")

    async def main():
        task = asyncio.create_task(write())
        await asyncio.to_thread(eventually, pending)
        task.cancel()
        with pytest.raises(asyncio.CancelledError):
            await task

    asyncio.run(main())
    eventually(lambda: not pending())


def test_ctrl_c_ends_the_wait_and_withdraws_the_request(gate):
    write = gate.issue(manifest(approvals=["Write"])).tool("Write")(lambda: pytest.fail("ran"))
    # A shell starts a background job with this signal ignored.
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    threading.Thread(
        target=lambda: eventually(pending) and os.kill(os.getpid(), signal.SIGINT)
    ).start()
    with pytest.raises(KeyboardInterrupt):
        write()
    signal.signal(signal.SIGINT, before)
    assert not pending()


def test_the_policys_rules_judge_a_guarded_functions_arguments(issue):
    Path(os.environ["AMBITGATE_HOME"], "policy.toml").write_text(
        """
        allow.tools = ["refund"]
        rule = [
            { tool = "refund", when = { "/amount" = { maximum = 100 } } },
            { command = "git", arguments = ["status"] },
        ]
        """
    )
    lease, paid = issue(manifest(["refund"])), []

    @lease.tool
    def refund(amount=500):
        paid.append(amount)

    refund(100)
    for arguments in ([101], ["40"], []):
        with pytest.raises(Denied, match="none matches"):
            refund(*arguments)
    assert paid == [100]
    assert lease.check(command="git", arguments={"argv": ["git", "status"]})
    assert not lease.check(command="git", arguments={"argv": ["git", "push"]})
