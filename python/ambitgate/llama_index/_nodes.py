"""A node as the gate sees it: the text and the metadata that it had when it left its store."""

import hashlib
import json
from collections.abc import Iterable, Sequence
from functools import lru_cache
from typing import Any, NamedTuple

from llama_index.core.schema import BaseNode, MetadataMode, NodeWithScore
from pydantic_core import to_jsonable_python

from .._calls import to_bytes
from .._native import METADATA_STAMP
from .._release import KEYS
from .._request import Chunk

# An attribute and not metadata, so that nothing that is read from a store can have it.
_ORIGIN = "_ambitgate_origin"
_TEMPLATES = ("text_template", "metadata_template", "metadata_separator")
_DIGEST_LENGTH = 64


class Origin(NamedTuple):
    """The stored chunk that a node is, or that a postprocessor made it from."""

    id: str
    stamp: dict[str, Any]
    text: str


def origin_of(node: BaseNode) -> Origin:
    """Also hides from models whatever metadata the node's stamp does not cover."""
    known: Origin | None = vars(node).get(_ORIGIN)
    if known is not None:
        return known
    text = node.get_content(MetadataMode.NONE)
    if (keys := stamped_keys(node)) is not None:
        if metadata_stamp(node, keys) != node.metadata[METADATA_STAMP]:
            # The metadata is a part of what was altered, so it goes to the gate's check of text.
            text += _covered(node, keys)
        if others := node.metadata.keys() - keys - set(node.excluded_llm_metadata_keys):
            node.excluded_llm_metadata_keys = [*node.excluded_llm_metadata_keys, *sorted(others)]
    return Origin(node.node_id, node.metadata, text)


def has_origin(node: BaseNode) -> bool:
    return _ORIGIN in vars(node)


def set_origin(node: BaseNode, origin: Origin) -> None:
    vars(node)[_ORIGIN] = origin


def chunks_of(nodes: Iterable[NodeWithScore]) -> list[Chunk]:
    """Each is checked by its origin's text, and looked for in prompts by its own."""
    chunks = []
    for it in nodes:
        origin, text = origin_of(it.node), it.node.get_content(MetadataMode.NONE)
        chunk = Chunk.of(*origin, it)
        chunks.append(chunk if text == origin.text else chunk.piece(text, it))
    return chunks


def scored(nodes: Iterable[BaseNode | NodeWithScore]) -> list[NodeWithScore]:
    return [it if isinstance(it, NodeWithScore) else NodeWithScore(node=it) for it in nodes]


def as_shown(nodes: Iterable[NodeWithScore]) -> str:
    return "\n\n".join(it.get_content(MetadataMode.LLM) for it in nodes)


def metadata_stamp(node: BaseNode, keys: Sequence[str] | None = None) -> str:
    """The digest of the node's metadata and templates, and then the keys that it covers.

    Hidden keys count too, since a postprocessor may swap one in for the text.
    """
    if keys is None:
        keys = sorted(key for key in node.metadata if key not in KEYS)
    return hashlib.sha256(to_bytes(_covered(node, keys))).hexdigest() + json.dumps(keys)


def stamped_keys(node: BaseNode) -> Sequence[str] | None:
    """The keys that the node's metadata stamp covers, if it has one."""
    if METADATA_STAMP not in node.metadata:
        return None
    return _keys_in(str(node.metadata[METADATA_STAMP])[_DIGEST_LENGTH:])


@lru_cache(maxsize=256)
def _keys_in(listed: str) -> tuple[str, ...]:
    try:
        return tuple(map(str, json.loads(listed)))
    except (ValueError, TypeError):
        return ()  # No digest will match.


def _covered(node: BaseNode, keys: Sequence[str]) -> str:
    """The same before and after a store has kept it as JSON, in any order of keys."""
    metadata = {key: node.metadata[key] for key in keys if key in node.metadata}
    templates = [vars(node).get(name) for name in _TEMPLATES]
    plain = to_jsonable_python([metadata, templates], inf_nan_mode="null", serialize_unknown=True)
    return json.dumps(plain, sort_keys=True)
