"""Why a guard refuses text. The first remedy is always the one that gates it."""

import json

from .._errors import Denied

STALE_STATE = "stale_state"

_GATE_IT = "search through a retriever or `guard(store, gate)`"
# What comes before the text in the `repr` of a `Document`.
_PRINTED_TEXT = "}, page_content="


def prompt(*, of_agent: bool) -> Denied:
    if of_agent:
        reason = "an agent's prompt has text that is not from the user, a tool or the gate"
        help = (
            f"{_GATE_IT}; guard an agent inside a tool as well; "
            "only a middleware that reads no corpus may be `ungated(middleware)`"
        )
    else:
        reason = "a model was called before any chunk had passed the gate"
        help = f"{_GATE_IT}; only a model that is sent no search results may be `ungated(model)`"
    return Denied("no_pass", reason, help)


def tool_output(name: str | None) -> Denied:
    reason = f"the output of {f'the tool {name!r}' if name else 'a tool'} did not pass the gate"
    help = (
        f"{_GATE_IT}, or return the documents as its artifact (`content_and_artifact`); "
        "only a tool that reads no corpus may be `ungated(tool)`"
    )
    return Denied("no_pass", reason, help)


def unguarded_checkpoints() -> Denied:
    reason = "a graph inside the guard has saved text in its state, whose origin is unknown"
    return Denied("no_pass", reason, "guard the graph itself too: `guard(graph, gate)`")


def stale_state(node: str) -> Denied:
    reason = f"the node {node!r} ran a tool, then called a model with state that has gone stale"
    return Denied(STALE_STATE, reason, "call the model in a node of its own, or start a new turn")


def prints_other_documents(printed: str, admitted: set[str]) -> bool:
    """Whether this has the `str` or `repr` of a `Document` whose text has not passed."""
    if printed.startswith("page_content='"):
        return not any(printed.startswith(f"page_content='{text}'") for text in admitted)
    if "Document(" not in printed:
        return False
    # A chunk may itself quote a printed document, and the whole may have been put in JSON.
    known = [_PRINTED_TEXT + repr(text) for text in admitted]
    known += [text for text in admitted if _PRINTED_TEXT in text]
    for form in sorted(known, key=len, reverse=True):
        printed = printed.replace(form, "").replace(json.dumps(form, ensure_ascii=False)[1:-1], "")
    return _PRINTED_TEXT in printed
