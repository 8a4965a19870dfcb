"""A tool function under a lease with a budget of two steps. It needs only `pip install .`"""

from pathlib import Path

import ambitgate
import scratch

MANIFEST = {
    "schema_version": "1.2",
    "agent": {"name": "handbook assistant", "kind": "external", "runtime_agent": "unknown"},
    "intent": {"purpose": "Answer questions from the handbook."},
    "allow": {
        "tools": ["read_page"],
        "read_paths": ["handbook/**"],
        "write_paths": [],
        "hosts": [],
        "commands": [],
    },
    "deny": {"commands": [], "paths": ["handbook/security/**"], "hosts": []},
    "budget": {"steps": 2},
    "approvals": [],
}

with scratch.handbook():
    # A lease has only what the root policy allows.
    scratch.ambitgate("policy allow --tool read_page")

    with ambitgate.Gate().issue(MANIFEST) as lease:

        @lease.tool
        def read_page(path: str) -> str:
            lease.check(read=path).require()
            return Path(path).read_text()

        for page in ("welcome.md", "security/incidents.md", "people/leave.md"):
            try:
                print(f"{page}: {len(read_page(f'handbook/{page}'))} characters")
            except ambitgate.Denied as denied:
                print(f"{page}: {denied}")
