"""What the MCP gateway adds to a tool call, against one durable append on the same disk."""

import json
import subprocess
import tempfile
from pathlib import Path

from harness import ROOT, ambitgate, report, rust_bench, seconds


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        command = [str(ambitgate()), "--home", f"{folder}/home"]

        def run(*args: str) -> str:
            return subprocess.check_output([*command, *args], text=True)

        manifest = json.loads((ROOT / "examples/agent.json").read_text())
        manifest["allow"]["tools"] = ["docs/read"]
        manifest["budget"] = {"steps": 1_000_000}
        file = Path(folder, "agent.json")
        file.write_text(json.dumps(manifest))
        run("policy", "allow", "--tool", "docs/read")
        lease = run("lease", "issue", str(file), "--quiet").strip()

        gateway = [*command, "mcp", "--lease", lease, "--name", "docs", "--"]
        times = rust_bench("mcp_call", folder, *gateway)
        spent = json.loads(run("lease", "show", lease, "--json"))["spent"]["steps"]
        assert spent == times["calls"], "every call must have been recorded"

    added = times["gated"] - times["direct"]
    report(
        "Time that the MCP gateway adds to a call",
        f"{seconds(added)} (to {seconds(times['direct'])})",
        f"one durable append: {seconds(times['append'])}",
        added / times["append"],
        at_most=2,
    )


if __name__ == "__main__":
    main()
