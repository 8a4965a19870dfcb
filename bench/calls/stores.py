"""`ambitgate.index`, on Chroma and Qdrant in this process and on PostgreSQL."""

import json
import random
from collections.abc import Callable
from dataclasses import replace
from functools import cache, partial
from typing import Any

import ambitgate
import chromadb
import psycopg
from ambitgate import Release
from ambitgate.index import Chroma, Pgvector, Qdrant, condition, sync_all
from qdrant_client import QdrantClient, models

from .site import Site
from .table import Cell, timed


class Index:
    """A real store with a site's chunks. `open` makes ambitgate's adapter for it."""

    open: Callable[[], Any]

    def __init__(self, site: Site) -> None:
        root, sources = site.folder / "docs", site.sources[: site.size.embedded]
        self.releases = releases(site)
        self.stamps: Any = [ambitgate.stamp(root / it, root, self.releases[0]) for it in sources]
        self.ids = [str(n) for n in range(len(sources))]
        self.vectors: Any = [[random.random() for _ in range(8)] for _ in sources]


class InChroma(Index):
    def __init__(self, site: Site) -> None:
        super().__init__(site)
        client = chromadb.EphemeralClient()
        self._collection = client.create_collection(site.new_name, embedding_function=None)
        self.open = partial(Chroma, self._collection)
        self.fill()

    def fill(self) -> None:
        self._collection.upsert(self.ids, self.vectors, self.stamps)


class InQdrant(Index):
    def __init__(self, site: Site) -> None:
        super().__init__(site)
        self._client = QdrantClient(":memory:")
        vectors = models.VectorParams(size=8, distance=models.Distance.DOT)
        self._client.create_collection("chunks", vectors)
        self.open = partial(Qdrant, self._client, "chunks")
        self.fill()

    def fill(self) -> None:
        batch = models.Batch(ids=[*map(int, self.ids)], vectors=self.vectors, payloads=self.stamps)
        self._client.upsert("chunks", batch)


class InPgvector(Index):
    def __init__(self, site: Site) -> None:
        super().__init__(site)
        url = site.new_database
        rows = zip(self.ids, map(json.dumps, self.stamps), map(str, self.vectors), strict=True)
        with psycopg.connect(url) as db:
            db.execute("CREATE EXTENSION vector")
            db.execute("CREATE TABLE chunks (id int PRIMARY KEY, metadata jsonb, embedding vector)")
            db.cursor().executemany("INSERT INTO chunks VALUES (%s, %s, %s)", rows)
        self.open = partial(Pgvector, url, "chunks")
        self.open().sync(self.releases[0])


def releases(site: Site) -> list[Release]:
    return [Release(site.folder / name, key=site.key) for name in ("release", "next")]


def timed_sync(sync: Callable[[Release], Any], both: list[Release], chunks: int) -> float:
    """Each goes to the release that the store does not have, and so re-stamps every chunk."""
    both.reverse()
    reports = []
    took = timed(lambda: reports.append(sync(both[0])))
    assert reports[0]["restamp"] == chunks, reports[0]["restamp"]
    return took


def _sync(index: Any) -> float:
    store = index.open()
    took = timed_sync(store.sync, index.releases, len(index.ids))
    if isinstance(store, Pgvector):
        store.sync(index.releases[0], retire=True)
    return took


def _delete(index: Any) -> float:
    index.fill()
    return timed(partial(index.open().delete, index.ids))


def _update(index: Any) -> float:
    changes = {chunk_id: {"turn": random.random()} for chunk_id in index.ids}
    return timed(partial(index.open().update, changes))


OF_EVERY_STORE: dict[str, Callable[[Any], float]] = {
    "": lambda index: timed(index.open),
    ".audit": lambda index: timed(partial(index.open().audit, index.releases[0])),
    ".filter": lambda index: timed(partial(index.open().filter, index.releases[0])),
    ".sync": _sync,
}
OF_AN_ADAPTER: dict[str, Callable[[Any], float]] = {
    ".delete": _delete,
    ".get": lambda index: timed(partial(index.open().get, index.ids)),
    ".pages": lambda index: timed(lambda: list(index.open().pages())),
    ".update": _update,
}


def _sync_all(index: Any) -> float:
    return timed_sync(partial(sync_all, [index.open()]), index.releases, len(index.ids))


def cells() -> list[Cell]:
    # The store that is emptied is another than the one that the other rows read.
    index_of = cache(lambda kind, site, emptied: kind(site))

    def cell(kind: Any, method: str, run: Callable[[Any], float]) -> Cell:
        def trial(site: Site) -> float:
            return run(index_of(kind, site, method == ".delete"))

        store = kind.__name__.removeprefix("In")
        return Cell(f"Store{method}", store, (f"ambitgate.index.{store}{method}",), trial)

    def function(name: str, run: Callable[[Any], float]) -> Cell:
        return replace(cell(InChroma, "", run), row=name, covers=(f"ambitgate.index.{name}",))

    adapters = (InChroma, InQdrant)
    return [
        *(cell(kind, *it) for kind in (*adapters, InPgvector) for it in OF_EVERY_STORE.items()),
        *(cell(kind, *it) for kind in adapters for it in OF_AN_ADAPTER.items()),
        cell(InQdrant, ".create_indexes", lambda index: timed(index.open().create_indexes)),
        function("condition", lambda index: timed(partial(condition, index.releases[0]))),
        function("sync_all", _sync_all),
    ]
