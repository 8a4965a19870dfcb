"""Leases: checks against the size of a list and of a home, and `validate` against Ajv."""

import json
import subprocess
import tempfile
from collections.abc import Callable
from pathlib import Path

from harness import ROOT, ambitgate, medians, peer, report, rust_bench, seconds

MANIFESTS = 100_000
# Two sides that do the same work differ by about this much from run to run.
NO_SLOWER = 1.1


def matcher() -> None:
    for kind, (few, many) in rust_bench("leases", "matcher").items():
        what = f"Pure check of a {kind}: 10,000 entries against 10"
        report(what, seconds(many), seconds(few), many / few, at_most=2)


def homes(folder: Path) -> None:
    def row(what: str, few: float, many: float, at_most: float | None = NO_SLOWER) -> None:
        what = f"{what}: 100,000 leases against 100"
        report(what, seconds(many), seconds(few), many / few, at_most=at_most)

    def processes(what: str, arguments: Callable[[str], list[str]]) -> None:
        def side(size: str, lease: str) -> Callable[[], object]:
            command = [str(ambitgate()), "--home", str(folder / size), "lease", *arguments(lease)]
            return lambda: subprocess.run(command, check=True, stdout=subprocess.DEVNULL)

        sides = zip(("100", "100000"), measured["leases"], strict=True)
        times = medians({size: side(size, lease) for size, lease in sides}, rounds=100)
        row(f"`lease {what}`, whole process", times["100"], times["100000"])

    measured = rust_bench("leases", "homes", str(folder))
    row("Issuing, durable", *measured["issue"])
    row("Checking a tool, durable", *measured["check"])
    row("Listing a page", measured["list"][0], measured["list"][1], at_most=None)
    processes("issue", lambda _: ["issue", str(ROOT / "examples/agent.json")])
    processes("check", lambda lease: ["check", lease, "--tool", "Read"])


def validate(folder: Path) -> None:
    manifest = json.loads((ROOT / "examples/agent.json").read_text())
    journal = folder / "manifests.jsonl"
    with journal.open("w") as out:
        for n in range(MANIFESTS):
            manifest["agent"]["name"] = f"agent {n}"
            manifest["allow"]["hosts"][-1] = f"host-{n}.example.com" + ("" if n % 1000 else ":443")
            print(json.dumps(manifest, separators=(",", ":")), file=out)

    def side(*command: str | Path) -> Callable[[], object]:
        def run() -> None:
            printed = subprocess.run([*command, journal], check=False, stdout=subprocess.PIPE)
            assert printed.stdout.endswith(b"99900 validated, 100 rejected\n")

        return run

    schema = ROOT / "schemas/agent-lease-manifest.schema.json"
    node, ajv = peer("node") / "bin/node", peer("ajv") / "node_modules/ajv"
    rivals = {
        "ours": side(ambitgate(), "validate"),
        "ajv": side(node, ROOT / "bench/ajv_validate.cjs", ajv, schema),
    }
    times = medians(rivals, rounds=5)
    ours, theirs = times["ours"], times["ajv"]
    what = "`validate` on 100,000 manifests, against Ajv"
    report(what, seconds(ours), seconds(theirs), theirs / ours, at_least=2)


def main() -> None:
    matcher()
    with tempfile.TemporaryDirectory() as folder:
        validate(Path(folder))
        homes(Path(folder))


if __name__ == "__main__":
    main()
