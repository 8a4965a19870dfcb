"""Retrieval that leaves out stale chunks, and fetches others in their place."""

import logging
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

from ._calls import threaded
from ._errors import STAMP_THEM
from ._native import Chunk
from ._release import Release, Releases
from ._routing import Router

MAX_FETCHED = 4096
_GROWTH = 4
_log = logging.getLogger("ambitgate")


@dataclass(frozen=True)
class Screening:
    kept: list[Chunk] = field(default_factory=list)
    left_out: list[Chunk] = field(default_factory=list)
    """The stale chunks that ranked above the last one kept."""
    releases: dict[str, Release] = field(default_factory=dict)
    """What each chunk was compared with, by its row."""

    @property
    def items(self) -> list[Any]:
        return [chunk.item for chunk in self.kept]


def screen(
    release: Releases,
    fetch: Callable[[int], Sequence[Chunk]],
    k: int | None,
    *,
    limit: int = MAX_FETCHED,
) -> Screening:
    """The best `k` chunks that would pass, where `fetch(n)` gives the best `n` of all.

    With no `k`, for a retriever that cannot be asked for more, it screens one `fetch(0)`.
    """
    router, count = Router(release), k or 0
    while True:
        screening, more = _step(router, fetch(count), k, count, limit)
        if more is None:
            return screening
        count = more


async def ascreen(
    release: Releases,
    fetch: Callable[[int], Awaitable[Sequence[Chunk]]],
    k: int | None,
    *,
    limit: int = MAX_FETCHED,
) -> Screening:
    router, count = Router(release), k or 0
    while True:
        screening, more = await threaded(_step)(router, await fetch(count), k, count, limit)
        if more is None:
            return screening
        count = more


def _step(
    router: Router, chunks: Sequence[Chunk], k: int | None, asked: int, limit: int
) -> tuple[Screening, int | None]:
    """Screens one fetch, and says how many to ask for next if that was not enough."""
    screening, routes = Screening(), router.route(chunks)
    for chunk, route, passes in zip(chunks, routes, router.passes(chunks, routes), strict=True):
        if len(screening.kept) == k:
            break
        (screening.kept if passes else screening.left_out).append(chunk)
        screening.releases[chunk.row] = router.releases[route]
    if k is None or len(screening.kept) == k or len(chunks) < asked or asked >= limit:
        if not screening.kept and chunks and not any(it.is_stamped for it in chunks):
            # Outside a guard, or in an agent's tool, nothing else says why the search is empty.
            _log.warning("all that a search found has no stamp, and is left out: %s", STAMP_THEM)
        return screening, None
    return screening, min(asked * _GROWTH, limit)
