"""Each console view's queries over HTTP, on a million records against ten thousand."""

import contextlib
import datetime
import functools
import http.client
import json
import sys
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import harness
from harness import ROOT, medians, report, rust_bench, seconds, serving

SOURCES = 1000
WAITING = 10
NOW = datetime.datetime.now(datetime.timezone.utc)
MANIFEST = ROOT / "examples" / "agent.json"


def main() -> None:
    sizes = [10_000, int(sys.argv[1]) if len(sys.argv) > 1 else 1_000_000]
    with tempfile.TemporaryDirectory() as name, contextlib.ExitStack() as stack:
        folder = Path(name)
        build_release(folder)
        homes = [fill(folder, size) for size in sizes]
        small, large = (views(stack.enter_context(serve(home))) for home in homes)
        for view in small:
            times = medians({"small": small[view], "large": large[view]}, rounds=40)
            report(
                f"Console, {view}, at {sizes[1]:,} records",
                seconds(times["large"]),
                f"{seconds(times['small'])} at {sizes[0]:,}",
                times["large"] / times["small"],
                at_most=2,
            )


def build_release(folder: Path) -> None:
    (folder / "docs").mkdir()
    for n in range(SOURCES):
        expires = (NOW + datetime.timedelta(days=2 + n % 300)).date()
        (folder / f"docs/{n}.md").write_text(
            f"---\nowner: team-{n % 20}\nexpires: {expires}\n---\n"
        )
    harness.call(folder, "release", "keygen", "--out", folder / "docs")
    options: list[str | Path] = ["--out", folder / "release", "--key", folder / "docs.key"]
    harness.call(
        folder, "release", "build", folder / "docs", *options, "--reviewed", str(NOW.date())
    )


def fill(folder: Path, records: int) -> Path:
    home = folder / f"home-{records}"
    harness.call(home, "release", "activate", folder / "release", "--key", folder / "docs.pub")
    (home / "policy.toml").write_text('approvals = ["Write"]\n')
    assert rust_bench("console", str(home), str(MANIFEST), str(records)) >= records
    return home


@contextlib.contextmanager
def serve(home: Path) -> Iterator[Callable[..., bytes]]:
    """Yields a function that calls an operation."""
    with serving(home) as (url, token):
        headers = {"authorization": f"Bearer {token}"}
        connection = http.client.HTTPConnection(url.removeprefix("http://"))

        def call(operation: str, **request: object) -> bytes:
            connection.request("POST", f"/v1/{operation}", json.dumps(request).encode(), headers)
            response = connection.getresponse()
            answer = response.read()
            assert response.getheader("ambitgate-outcome"), answer
            return answer

        yield call


def views(call: Callable[..., bytes]) -> dict[str, Callable[[], object]]:
    """What each view asks for. The records that they look at are from the middle of the journal."""

    def ask(operation: str, **request: object) -> Any:
        return json.loads(call(operation, **request))

    page = {"newest_first": True, "limit": 51}
    [last] = ask("journal/log", newest_first=True, limit=1)
    middle = ask("journal/export", **{"from": int(last["id"].split("-")[0]) // 2})["records"][0]
    [failed] = ask("journal/log", status="FAIL", after=middle["id"], limit=1)
    [allowed] = ask("journal/log", status="allow", after=middle["id"], limit=1)
    lease, source = failed["lease_id"], f"{SOURCES // 2}.md"
    asking = ask("lease/issue", manifest=json.loads(MANIFEST.read_text()))["lease_id"]
    for n in range(WAITING):
        ask("lease/check", lease_id=asking, tool="Write", arguments={"path": f"{n}.md"})
    assert len(ask("approvals/list")) == WAITING
    for decision in (failed, allowed):
        assert ask("journal/replay", evidence_id=decision["id"])["mismatched"] == 0
    until = [(NOW + datetime.timedelta(weeks=n)).isoformat() for n in range(1, 13)]
    # Ten rows, since the small journal has no more for one source, and a full page would cost more.
    few = {**page, "limit": 10}

    def calls(*all_: tuple[str, dict[str, Any]]) -> Callable[[], object]:
        bound = [functools.partial(call, operation, **request) for operation, request in all_]
        return lambda: [each() for each in bound]

    return {
        "approvals": calls(("approvals/list", {})),
        "leases": calls(("lease/list", {"limit": 50}), ("lease/list", {"live": True, "limit": 50})),
        "a lease and its timeline": calls(
            ("lease/show", {"lease_id": lease}),
            ("lease/list", {"parent": lease}),
            ("journal/log", {**page, "lease_id": lease}),
            ("journal/log", {**page, "lease_id": lease, "status": "deny"}),
        ),
        "freshness": calls(
            ("release/corpora", {}),
            ("release/freshness", {"until": until}),
            ("release/expiring", {"until": until[-1], "limit": 25}),
            ("journal/failures", {}),
        ),
        "evidence, the latest": calls(("journal/log", page)),
        "evidence by request": calls(("journal/log", {**page, "request_id": failed["request_id"]})),
        "evidence by source": calls(("journal/log", {**few, "source_id": source})),
        "evidence by source and status": calls(
            ("journal/log", {**few, "source_id": source, "status": "PASS"})
        ),
        "evidence by status and time": calls(
            ("journal/log", {**page, "status": "FAIL", "until": middle["at"]})
        ),
        "a decision": calls(("explain", {"evidence_id": failed["id"]})),
        "its receipt": calls(("journal/prove", {"evidence_id": failed["id"]})),
        "replay of a gate decision": calls(("journal/replay", {"evidence_id": failed["id"]})),
        "replay of a lease decision": calls(("journal/replay", {"evidence_id": allowed["id"]})),
    }


if __name__ == "__main__":
    main()
