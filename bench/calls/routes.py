"""Each HTTP route, over a connection that is open already."""

import datetime
import json
from collections.abc import Callable
from functools import partial
from typing import Any

from .site import Site
from .table import Cell, timed

NOW = datetime.datetime.now(datetime.timezone.utc)
MONTHS = [(NOW + datetime.timedelta(days=30 * n)).isoformat() for n in range(1, 13)]

# The console's page and its script are not in the OpenAPI document.
PAGES = ["/", "/console/app.js", "/healthz", "/metrics", "/openapi.json", "/readyz"]
OPERATIONS: dict[str, Callable[[Site], dict[str, Any]]] = {
    "abandon": lambda s: {"evidence_id": s.new_pass, "reason": "timing"},
    "approvals/approve": lambda s: {"id": s.new_approval},
    "approvals/list": lambda s: {},
    "approvals/reject": lambda s: {"id": s.new_approval},
    "approvals/resolution": lambda s: {"id": s.approval},
    "approvals/show": lambda s: {"id": s.approval},
    "approvals/status": lambda s: {"id": s.approval},
    "approvals/withdraw": lambda s: {"id": s.new_approval},
    "assemble": lambda s: {
        "evidence_id": s.passed,
        "chunk_ids": s.chunk_ids,
        "context_sha256": "0" * 64,
    },
    "explain": lambda s: {"evidence_id": s.failed},
    "gate": lambda s: {"candidates": s.candidates},
    "init": lambda s: {},
    "journal/bundle": lambda s: {"source_id": s.used},
    "journal/checkpoint": lambda s: {},
    "journal/export": lambda s: {"from": s.size.decisions // 2},
    "journal/failures": lambda s: {},
    "journal/key": lambda s: {},
    "journal/log": lambda s: {"newest_first": True, "limit": 20},
    "journal/prove": lambda s: {"evidence_id": s.failed},
    "journal/pruned": lambda s: {},
    "journal/replay": lambda s: {},
    "journal/uses": lambda s: {"source_id": s.used},
    "journal/verify": lambda s: {},
    "lease/attach": lambda s: {
        "lease_id": s.lease,
        "attachment": {"containment": "advisory", "platform": "linux"},
    },
    "lease/check": lambda s: {"lease_id": s.lease, "host": "host-0.example.com"},
    "lease/check-all": lambda s: {"checks": [{"lease_id": s.lease, "read": it} for it in s.notes]},
    "lease/complete": lambda s: {"lease_id": s.new_lease},
    "lease/definitions": lambda s: {"lease_id": s.lease, "tools": {"Read": "0" * 64}},
    "lease/denials": lambda s: {
        "lease_id": s.lease,
        "denials": [{"action": {"write": f"/{it}"}, "code": "path_not_granted"} for it in s.notes],
    },
    "lease/find": lambda s: {"key": "first"},
    "lease/heartbeat": lambda s: {"lease_id": s.lease},
    "lease/issue": lambda s: s.issue,
    "lease/list": lambda s: {},
    "lease/narrow": lambda s: {"declared": s.manifest, "parent": s.manifest},
    "lease/revoke": lambda s: {"lease_id": s.new_lease, "reason": "timing"},
    "lease/show": lambda s: {"lease_id": s.lease},
    "lease/spend": lambda s: {"lease_id": s.lease, "tokens": 1},
    "lease/status": lambda s: {"lease_id": s.lease},
    "lease/stop": lambda s: {"lease_id": s.new_lease},
    "lease/token": lambda s: {"lease_id": s.lease},
    "lease/usage": lambda s: {"lease_id": s.lease},
    "lease/verify": lambda s: {"lease": s.document},
    "model-call": lambda s: {"request_id": "q", "context_sha256": "0" * 64},
    "policy/allow": lambda s: {"entries": [{"list": "allow.hosts", "value": f"{s.new_name}.test"}]},
    "policy/show": lambda s: {},
    "release/activate": lambda s: s.activation(s.new_name),
    "release/corpora": lambda s: {},
    "release/expiring": lambda s: {"until": MONTHS[-1]},
    "release/freshness": lambda s: {"until": MONTHS},
    "release/manifest": lambda s: {},
    "release/show": lambda s: {},
    "screen": lambda s: {"chunks": s.candidates},
    "token/create": lambda s: {"role": "auditor"},
    "token/list": lambda s: {},
    "token/revoke": lambda s: {"id": s.new_token},
    "token/whoami": lambda s: {},
    "validate": lambda s: {"document": s.manifest},
}


def cells() -> list[Cell]:
    """An operation shares a row with the command that it mirrors."""
    rows = {name.replace("/", " "): f"/v1/{name}" for name in OPERATIONS}
    rows |= {f"GET {path}": path for path in PAGES}
    return [Cell(row, "Route", (path,), partial(_trial, path)) for row, path in rows.items()]


def in_openapi(site: Site) -> set[str]:
    with site.connect() as connection:
        return set(json.loads(connection.send("/openapi.json"))["paths"])


def _trial(path: str, site: Site) -> float:
    request = OPERATIONS.get(path.removeprefix("/v1/"))
    body = json.dumps(request(site)).encode() if request else None
    with site.connect() as connection:
        connection.ask("token/whoami")
        return timed(lambda: connection.send(path, body))
