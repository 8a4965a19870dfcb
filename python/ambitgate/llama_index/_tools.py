"""Guarding a tool: what it returns has passed the gate, or it is marked `ungated`."""

from typing import Any

from llama_index.core.llms import TextBlock
from llama_index.core.schema import BaseNode, NodeWithScore
from llama_index.core.tools import AsyncBaseTool, RetrieverTool, ToolOutput

from .._calls import threaded
from .._errors import Denied
from .._request import Guard
from ._engines import hand_over
from ._graph import override
from ._nodes import as_shown, scored
from ._turn import Turn, awithin, within


def guard_tool(tool: AsyncBaseTool, guard: Guard, *, is_ungated: bool) -> None:
    # Any other tool may have effects.
    repeatable = isinstance(tool, RetrieverTool)

    def check(turn: Turn, output: ToolOutput) -> ToolOutput:
        if is_ungated:
            return output
        nodes = nodes_in(output)
        if nodes or (nodes == [] and not turn.has_searched):
            turn.admit(nodes)
            if output.content == str(output.raw_output):
                # Printed nodes show all their metadata, the hidden keys too.
                output.content = as_shown(nodes)
        elif not turn.has_searched:
            reason = f"the output of the tool {output.tool_name!r} did not pass the gate"
            help = "have it search through `guard(retriever, gate)`, or mark it as `ungated`"
            turn.request.refuse(Denied("no_pass", reason, help))
        # Some providers refuse a result that is empty.
        output.blocks = output.blocks or [TextBlock(text="Nothing was found.")]
        hand_over(turn, lambda: output.content)
        return output

    def call(self: Any, /, *args: Any, **kwargs: Any) -> ToolOutput:
        def step(turn: Turn) -> ToolOutput:
            turn.is_in_tool = True
            return check(turn, type(self).call(self, *args, **kwargs))

        return within(guard, step, repeatable=repeatable)

    async def acall(self: Any, /, *args: Any, **kwargs: Any) -> ToolOutput:
        async def step(turn: Turn) -> ToolOutput:
            turn.is_in_tool = True
            return await threaded(check)(turn, await type(self).acall(self, *args, **kwargs))

        return await awithin(guard, step, repeatable=repeatable)

    override(tool, call=call, acall=acall)


def nodes_in(output: ToolOutput) -> list[NodeWithScore] | None:
    """What a tool returned, if that is nothing but nodes."""
    raw = output.raw_output
    items = raw if isinstance(raw, list | tuple) else [raw]
    return scored(items) if all(isinstance(it, BaseNode | NodeWithScore) for it in items) else None
