"""Each call of `ambitgate` itself: in this process, on a server, and as its asynchronous twin."""

import asyncio
import os
from collections.abc import Callable
from functools import cache, partial
from typing import Any, TypeAlias
from unittest.mock import patch

import ambitgate
from ambitgate import Gate

from .public import names
from .site import Site
from .table import Cell, timed

Prepare: TypeAlias = Callable[[Site, Gate], Callable[[], object]]
LOOP = asyncio.new_event_loop()


def _prompt(site: Site) -> str:
    return "x" * 1000 * site.size.candidates


def _enforced(site: Site) -> str:
    """The first call after the variables change opens the gate, which is not what is timed."""
    return str(ambitgate.enforce("q", site.candidates)["evidence"]["id"])


def _enforce(site: Site, _: Gate) -> Callable[[], object]:
    _enforced(site)
    return partial(ambitgate.enforce, "q", site.candidates)


def _candidates(site: Site, _: Gate) -> Callable[[], object]:
    return lambda: [ambitgate.candidate(it["chunk_id"], it) for it in site.candidates]


def _texts(site: Site, _: Gate) -> Callable[[], object]:
    return lambda: [ambitgate.chunk_text(it["chunk_id"], it, "x" * 1000) for it in site.candidates]


def _stamps(site: Site, gate: Gate) -> Callable[[], object]:
    root, release = site.folder / "docs", gate.release
    files = [root / source for source in site.sources[: site.size.embedded]]
    return lambda: [ambitgate.stamp(file, root, release) for file in files]


# One that has a twin is a `partial` of the function or the bound method.
ON_A_SERVER_TOO: dict[str, Prepare] = {
    "Admitted.abandon": lambda s, g: partial(g.admit("q", s.candidates).abandon, "timing"),
    "Admitted.record_assembly": lambda s, g: partial(
        g.admit("q", s.candidates).record_assembly, s.chunk_ids, _prompt(s)
    ),
    "enforce": _enforce,
    "Gate": lambda s, g: Gate,
    "Gate.admit": lambda s, g: partial(g.admit, "q", s.candidates),
    "Gate.call": lambda s, g: partial(g.call, "explain", evidence_id=s.failed),
    "Gate.decide": lambda s, g: partial(g.decide, "q", s.candidates),
    "Gate.issue": lambda s, g: partial(g.issue, s.manifest, workspace=s.folder),
    "Lease.check": lambda s, g: partial(g.lease(s.lease).check, tool="Read"),
    "Lease.complete": lambda s, g: partial(g.lease(s.new_lease).complete),
    "Lease.delegate": lambda s, g: partial(g.lease(s.new_lease).delegate, s.manifest),
    "Lease.heartbeat": lambda s, g: partial(g.lease(s.lease).heartbeat),
    "Lease.revoke": lambda s, g: partial(g.lease(s.new_lease).revoke, "timing"),
    "Lease.show": lambda s, g: partial(g.lease(s.lease).show),
    "Lease.spend": lambda s, g: partial(g.lease(s.lease).spend, tokens=1),
    "Lease.token": lambda s, g: partial(g.lease(s.lease).token),
    "Lease.tool": lambda s, g: lambda: g.lease(s.lease).tool("Read")(lambda _: None)(s.notes),
    "record_assembly": lambda s, g: partial(
        ambitgate.record_assembly, _enforced(s), s.chunk_ids, _prompt(s)
    ),
    "Release.condition": lambda s, g: g.release.condition,
    "Release.edition": lambda s, g: partial(getattr, g.release, "edition"),
    "Release.id": lambda s, g: partial(getattr, g.release, "id"),
}
LOCAL: dict[str, Prepare] = {
    "candidate": _candidates,
    "chunk_text": _texts,
    "Gate.lease": lambda s, g: partial(g.lease, s.lease),
    "Gate.release": lambda s, g: lambda: g.release,
    "IngestionKey": lambda s, g: partial(ambitgate.IngestionKey, s.key.with_suffix(".key"), ""),
    "Release": lambda s, g: partial(ambitgate.Release, s.folder / "release", key=s.key),
    "stamp": _stamps,
    "Verdict.require": lambda s, g: g.lease(s.lease).check(tool="Read").require,
}


def cells() -> list[Cell]:
    found, public = [], names()
    for row, prepare in (ON_A_SERVER_TOO | LOCAL).items():
        name = f"ambitgate.{row}"
        found.append(Cell(row, "Embedded", (name,), partial(_trial, prepare, False)))
        if row in ON_A_SERVER_TOO:
            found.append(Cell(row, "On a server", (name,), partial(_trial, prepare, True)))
        if (twin := ".a".join(name.rsplit(".", 1))) in public:
            trial = partial(_trial, partial(_awaited, prepare), False)
            found.append(Cell(row, "Embedded, awaited", (twin,), trial))
    return found


@cache
def gate_of(site: Site, served: bool = False) -> Gate:
    with patch.dict(os.environ, site.variables(served=served)):
        return Gate()


def _trial(prepare: Prepare, served: bool, site: Site) -> float:
    gate = gate_of(site, served)
    with patch.dict(os.environ, site.variables(served=served)):
        return timed(prepare(site, gate))


def _awaited(prepare: Prepare, site: Site, gate: Gate) -> Callable[[], object]:
    call: Any = prepare(site, gate)
    twin = getattr(getattr(call.func, "__self__", ambitgate), f"a{call.func.__name__}")
    return lambda: LOOP.run_until_complete(twin(*call.args, **call.keywords))
