"""Which corpus a chunk belongs to, where one chain draws on several."""

from collections.abc import Mapping, Sequence

from ._native import Chunk
from ._release import Releases, listed

_PASSES = 2


class Router:
    """Releases by position. A name is a mapping's key, or a `corpus` that no other has."""

    def __init__(self, releases: Releases) -> None:
        self.releases = listed(releases)
        names = [release.corpus for release in self.releases]
        self._named = {name: at for at, name in enumerate(names) if name and names.count(name) == 1}
        if isinstance(releases, Mapping):
            self._named.update({name: at for at, name in enumerate(releases)})

    def route(self, chunks: Sequence[Chunk]) -> list[int]:
        """For each chunk, the release that its stamp names, or else the one that it fits best."""
        if len(self.releases) == 1:
            return [0] * len(chunks)
        routes = [self._named.get(chunk.corpus or "", -1) for chunk in chunks]
        if unnamed := [at for at, route in enumerate(routes) if route < 0]:
            fits = [it._native.fit([chunks[at] for at in unnamed]) for it in self.releases]
            for at, fit in zip(unnamed, zip(*fits, strict=True), strict=True):
                routes[at] = fit.index(max(fit))
        return routes

    def passes(self, chunks: Sequence[Chunk], routes: Sequence[int]) -> list[bool]:
        """Whether the gate's rule would admit each chunk now. Nothing is recorded."""
        passes = [False] * len(chunks)
        for route in set(routes):
            own = [at for at, it in enumerate(routes) if it == route]
            fits = self.releases[route]._native.fit([chunks[at] for at in own])
            for at, fit in zip(own, fits, strict=True):
                passes[at] = fit == _PASSES
        return passes
