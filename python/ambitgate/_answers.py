"""What the frameworks share about messages: the notice for a stale one, and recent answers."""

import hashlib
import threading
from collections import OrderedDict

from ._calls import to_bytes
from ._provenance import Provenance

WITHHELD = "[Withheld: the source of this text is not approved at present. Search again if needed.]"
"""What a model is sent in place of text that has gone stale."""

MAX_ANSWERS = 20_000


class Answers:
    """The provenance of the latest answers, for clients that send them back as bare text."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._provenances: OrderedDict[bytes, Provenance] = OrderedDict()

    def get(self, text: str) -> Provenance | None:
        return self._provenances.get(_digest(text))

    def add(self, text: str, provenance: Provenance) -> None:
        digest = _digest(text)
        with self._lock:
            self._provenances[digest] = provenance
            self._provenances.move_to_end(digest)
            if len(self._provenances) > MAX_ANSWERS:
                self._provenances.popitem(last=False)


def _digest(text: str) -> bytes:
    return hashlib.sha256(to_bytes(text.strip())).digest()
