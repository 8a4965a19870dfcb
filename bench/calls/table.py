"""Timing cells, and printing them as a table."""

import re
import statistics
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

from .site import Site, Size

# These go first, since the other rows add to what they read.
READERS = re.compile(r"journal|list|show|watch|corpora|metrics")


@dataclass(frozen=True)
class Cell:
    row: str
    column: str
    covers: tuple[str, ...]
    """The commands, routes or Python names that this stands for."""
    trial: Callable[[Site], float]
    """Makes what one call needs, and returns the seconds of that call alone."""


def timed(work: Callable[[], object]) -> float:
    started = time.perf_counter()
    work()
    return time.perf_counter() - started


def show_inputs(sizes: Mapping[str, Size]) -> None:
    counts: dict[str, Callable[[Size], int]] = {
        "Sources": lambda size: size.sources,
        "Exported chunks": lambda size: size.sources * 10,
        "Candidates": lambda size: size.candidates,
        "Leases, tokens, and entries in each list": lambda size: size.entries,
        "Corpora, and waiting approvals": lambda size: size.entries // 10,
        "Decisions": lambda size: size.decisions,
        "Chunks in a vector store": lambda size: size.embedded,
    }
    print(f"| Input | {' | '.join(sizes)} |")
    print("|---" * (1 + len(sizes)) + "|")
    for name, count in counts.items():
        print(f"| {name} | {' | '.join(f'{count(size):,}' for size in sizes.values())} |")
    print(flush=True)


def show(title: str, cells: Sequence[Cell], sites: Sequence[Site]) -> None:
    if not cells:
        return
    rows = sorted({cell.row for cell in cells}, key=str.lower)
    columns = list(dict.fromkeys(cell.column for cell in cells))
    texts: dict[tuple[str, str], str] = {}
    for row in sorted(rows, key=lambda row: not READERS.search(row)):
        for cell, times in _medians([cell for cell in cells if cell.row == row], sites).items():
            texts[row, cell.column] = " → ".join(map(_milliseconds, times))
    print(f"| {title}, ms, usual → large | {' | '.join(columns)} |")
    print("|---" * (1 + len(columns)) + "|")
    for row in rows:
        print(f"| `{row}` | {' | '.join(texts.get((row, it), '') for it in columns)} |")
    print(flush=True)


def _medians(cells: Sequence[Cell], sites: Sequence[Site]) -> dict[Cell, list[float]]:
    """They take turns, so that noise falls on all alike. The first round only warms up."""

    def one_round() -> list[list[float]]:
        return [[cell.trial(site) for site in sites] for cell in cells]

    one_round()
    rounds: list[list[list[float]]] = []
    started = time.monotonic()
    # Slow calls vary least, and get the fewest rounds.
    for most_rounds, most_seconds in ((3, 2.0), (15, 0.3)):
        while len(rounds) < most_rounds and time.monotonic() - started < most_seconds:
            rounds.append(one_round())
    return {
        cell: [statistics.median(times) for times in zip(*turns, strict=True)]
        for cell, turns in zip(cells, zip(*rounds, strict=True), strict=True)
    }


def _milliseconds(seconds: float) -> str:
    value = seconds * 1000
    return f"{value:,.0f}" if value >= 9.95 else f"{value:#.2g}" if value >= 0.01 else "<0.01"
