"""What a message of a conversation rests on: a header, then one line for each chunk.

It is one flat string, which every checkpoint and chat store keeps as it is. It stands alone, so it
can still be judged when earlier messages have been trimmed away.
"""

from collections.abc import Iterable
from typing import TypeAlias

Provenance: TypeAlias = str

PROVENANCE = "ambitgate_provenance"
"""The key to store it under."""
UNKNOWN = "unknown"
"""Stands for the provenance of a message that should have one, and has none."""

_HEADER = "ambitgate.provenance.v1"


def of_rows(rows: Iterable[str]) -> Provenance:
    return "\n".join([_HEADER, *dict.fromkeys(rows)])


def rows_of(provenance: object) -> list[str] | None:
    """Its chunks' rows, or None if it is not a provenance."""
    if not isinstance(provenance, str):
        return None
    header, *rows = provenance.split("\n")
    return rows if header == _HEADER else None


def merge(provenances: Iterable[object]) -> Provenance:
    """Of text that was made from all of these. If one is unknown, so is the result."""
    merged: list[str] = []
    for provenance in provenances:
        if provenance is not None:
            if (rows := rows_of(provenance)) is None:
                return UNKNOWN
            merged += rows
    return of_rows(merged)
