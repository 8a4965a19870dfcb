"""Making keys, releases and snapshots in Python."""

import datetime
from collections.abc import Callable
from functools import cache, partial

import ambitgate
from ambitgate import Source

from .site import Site
from .table import Cell, timed


@cache
def _sources(site: Site) -> list[Source]:
    return [Source(it, (site.folder / "docs" / it).read_bytes()) for it in site.sources]


def _build(site: Site, in_memory: bool) -> Callable[[], object]:
    sources = _sources(site) if in_memory else site.folder / "docs"
    today = datetime.datetime.now(datetime.timezone.utc).date()
    out, key = site.folder / site.new_name, site.key.with_suffix(".key")
    return partial(ambitgate.build, sources, out, key=key, password="", reviewed=today)


OF_A_FOLDER: dict[str, Callable[[Site], Callable[[], object]]] = {
    "activate": lambda s: partial(
        ambitgate.activate, s.folder / "release", key=s.key, corpus=s.new_name, home=s.home
    ),
    "build": partial(_build, in_memory=False),
    "keygen": lambda s: partial(ambitgate.keygen, s.folder / s.new_name, password=""),
    "sign": lambda s: partial(
        ambitgate.sign, s.folder / "next", key=s.key.with_suffix(".key"), password=""
    ),
    "Snapshot": lambda s: partial(ambitgate.Snapshot, s.folder / "docs"),
}
IN_MEMORY: dict[str, Callable[[Site], Callable[[], object]]] = {
    "build": partial(_build, in_memory=True),
    "Snapshot": lambda s: partial(ambitgate.Snapshot, _sources(s)),
    "Source": lambda s: partial(Source, "wiki:4711", "Text", owner="docs"),
}


def cells() -> list[Cell]:
    return [
        Cell(row, column, (f"ambitgate.{row}",), partial(_trial, prepare))
        for column, rows in (("A folder", OF_A_FOLDER), ("In memory", IN_MEMORY))
        for row, prepare in rows.items()
    ]


def _trial(prepare: Callable[[Site], Callable[[], object]], site: Site) -> float:
    return timed(prepare(site))
