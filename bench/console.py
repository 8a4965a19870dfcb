"""Each console view's queries over HTTP, on a million records against ten thousand."""

import contextlib
import datetime
import json
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import harness
from harness import ROOT, Connection, medians, report_times, rust_bench, serving
from releases import build, write_page

SOURCES = 1000
WAITING = 10
NOW = datetime.datetime.now(datetime.timezone.utc)
MANIFEST = ROOT / "examples" / "agent.json"


def main() -> None:
    sizes = [10_000, int(sys.argv[1]) if len(sys.argv) > 1 else 1_000_000]
    with tempfile.TemporaryDirectory() as name, contextlib.ExitStack() as stack:
        folder = Path(name)
        for n in range(SOURCES):
            write_page(folder / f"docs/{n}.md", f"team-{n % 20}", days_left=2 + n % 300)
        build(folder)
        homes = [fill(folder, size) for size in sizes]
        small, large = (views(Connection(*stack.enter_context(serving(it)))) for it in homes)
        for view in small:
            times = medians({"small": small[view], "large": large[view]}, rounds=40)
            what = f"Console, {view}, at {sizes[1]:,} records"
            report_times(what, times["large"], f"at {sizes[0]:,}", times["small"], at_most=2)


def fill(folder: Path, records: int) -> Path:
    home = folder / f"home-{records}"
    harness.call(home, "release", "activate", folder / "release", "--key", folder / "bench.pub")
    (home / "policy.toml").write_text('approvals = ["Write"]\n')
    assert rust_bench("console", str(home), str(MANIFEST), str(records)) >= records
    return home


def views(connection: Connection) -> dict[str, Callable[[], object]]:
    """What each view asks for. The records that they look at are from the middle of the journal."""
    ask = connection.ask
    page = {"newest_first": True, "limit": 51}
    [last] = ask("journal/log", newest_first=True, limit=1)
    middle = ask("journal/export", **{"from": int(last["id"].split("-")[0]) // 2})["records"][0]
    # A replay reads all that a lease's tree did before, so both journals give the same point in
    # one: the last allowed action of a child lease, and its last failure.
    grants = ask("journal/log", kind="lease.granted", after=middle["id"], limit=100)
    children = (grant["lease_id"] for grant in grants if "parent_lease_id" in grant)
    latest = {"newest_first": True, "limit": 1}
    failures = (ask("journal/log", lease_id=it, status="FAIL", **latest) for it in children)
    [failed] = next(filter(None, failures))
    lease, source = failed["lease_id"], f"{SOURCES // 2}.md"
    [allowed] = ask("journal/log", lease_id=lease, status="allow", **latest)
    manifest = json.loads(MANIFEST.read_text())
    manifest["agent"]["name"] = "rare bird"
    write = {"lease_id": ask("lease/issue", manifest=manifest)["lease_id"], "tool": "Write"}
    checks = (ask("lease/check", **write, arguments=n, expect=424) for n in range(WAITING + 1))
    answered, *waiting = (check["approval"]["id"] for check in checks)
    ask("approvals/approve", id=answered)
    assert len(ask("lease/list", search="handbook rare")["leases"]) == 1
    assert len(ask("approvals/list")) == WAITING
    for decision in (failed, allowed):
        assert ask("journal/replay", evidence_id=decision["id"])["mismatched"] == 0
    until = [(NOW + datetime.timedelta(weeks=n)).isoformat() for n in range(1, 13)]
    # Ten rows, since the small journal has no more for one source, and a full page would cost more.
    few = {**page, "limit": 10}
    # A source with enough calls to fill the short page, and a window that holds one of them.
    calls_made = ask("journal/log", status="accepted", before=middle["id"], **page)
    sources = (it["chunk_ids"][0] for it in calls_made)
    used = next(it for it in sources if ask("journal/uses", source_id=it, limit=3)["next"])
    [use] = ask("journal/uses", source_id=used, until=middle["at"], limit=1)["uses"]
    around = {"source_id": used, "since": use["at"], "until": use["at"]}

    def calls(*all_: tuple[str, dict[str, Any]]) -> Callable[[], object]:
        encoded = [(f"/v1/{name}", json.dumps(request).encode()) for name, request in all_]
        return lambda: [connection.send(*each) for each in encoded]

    def listing(**filters: object) -> tuple[str, dict[str, Any]]:
        return "lease/list", {"denials": True, "limit": 50, **filters}

    def lane(field: str, *values: str) -> list[tuple[str, dict[str, Any]]]:
        return [("journal/log", {**page, "lease_id": lease, field: it}) for it in values]

    def freshness(**filters: str) -> Callable[[], object]:
        horizon = {} if filters else {"until": until[-1]}
        return calls(
            ("release/corpora", {}),
            ("release/show", {}),
            ("release/freshness", {**filters, "until": until}),
            ("release/expiring", {**filters, **horizon, "limit": 1000}),
            ("journal/failures", {**filters, "corpus": "default", "limit": 5 if filters else 10}),
        )

    return {
        "the beat of every view": calls(("journal/checkpoint", {}), ("token/whoami", {})),
        "approvals": calls(("approvals/list", {"brief": True}), ("approvals/list", {})),
        "an approval and its end": calls(
            ("approvals/show", {"id": waiting[0]}), ("approvals/resolution", {"id": answered})
        ),
        "leases": calls(listing(), listing(live=True)),
        "leases by a common word": calls(listing(search="handbook")),
        "leases by a rare word or an id": calls(
            listing(search="handbook rare"),
            listing(search="handbook", live=True),
            listing(search=lease[:8]),
        ),
        "a lease and its timeline": calls(
            ("lease/show", {"lease_id": lease}),
            ("lease/usage", {"lease_id": lease}),
            listing(parent=lease),
            ("journal/log", {**page, "lease_id": lease}),
        ),
        "a lease's lanes": calls(
            *lane("status", "PASS", "allow", "deny", "FAIL", "refused", "rejected"),
            *lane("kind", "assembly", "model_call", "lease.usage", "lease.spend", "lease.ended"),
        ),
        "freshness": freshness(),
        "freshness of one owner": freshness(owner="team-7"),
        "freshness by a search": freshness(search="50"),
        "evidence, the latest": calls(("journal/log", page), ("journal/pruned", {})),
        "evidence by request": calls(("journal/log", {**page, "request_id": failed["request_id"]})),
        "evidence by source": calls(("journal/log", {**few, "source_id": source})),
        "evidence by source and status": calls(
            ("journal/log", {**few, "source_id": source, "status": "PASS"})
        ),
        "evidence by status and time": calls(
            ("journal/log", {**page, "status": "FAIL", "until": middle["at"]})
        ),
        "evidence by corpus and status": calls(
            ("journal/log", {**page, "corpus": "default", "status": "FAIL"})
        ),
        "uses of a source": calls(("journal/uses", {"source_id": used, "limit": 3})),
        "uses between two times, as CSV": calls(("journal/uses", {**around, "csv": True})),
        "their bundle": calls(("journal/bundle", around), ("journal/key", {})),
        "export of a request": calls(("journal/export", {"request_id": failed["request_id"]})),
        "a decision": calls(("explain", {"evidence_id": failed["id"]})),
        "its receipt": calls(("journal/prove", {"evidence_id": failed["id"]})),
        "replay of a gate decision": calls(("journal/replay", {"evidence_id": failed["id"]})),
        "replay of a lease decision": calls(("journal/replay", {"evidence_id": allowed["id"]})),
    }


if __name__ == "__main__":
    main()
