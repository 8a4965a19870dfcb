"""Guarding an agent: each step is a turn, and the workflow's context keeps the provenance.

Only strings are added to the context, so it can be saved and resumed as usual.
"""

import functools
from collections.abc import Callable
from typing import Any

from llama_index.core.agent.react.types import ActionReasoningStep, ObservationReasoningStep
from llama_index.core.agent.workflow import (
    AgentOutput,
    AgentSetup,
    FunctionAgent,
    ReActAgent,
    ToolCallResult,
)
from llama_index.core.llms import ChatMessage
from llama_index.core.tools import AsyncBaseTool, ToolOutput
from llama_index.core.workflow import Context, StopEvent

from .._answers import WITHHELD
from .._calls import threaded
from .._errors import Error
from .._request import PROVENANCE, UNKNOWN, Guard, Provenance, merge
from ._engines import refuse
from ._graph import override
from ._history import judged, mark, mark_answer, provenance_of, unmarked, withholding
from ._marks import Ungated
from ._memory import TurnMemory, covered
from ._model import watched
from ._tools import nodes_in
from ._turn import Turn, awithin, begin, current

# Keys in the context's store: the provenance of the latest model call, of each item in an agent's
# scratchpad, and of each key of the state.
_LAST_CALL = "ambitgate_last_call"
_NOTES = "ambitgate_notes_"
_STATE = "ambitgate_state"


class _View:
    """A workflow's context, in whose store some keys have other values."""

    def __init__(self, ctx: Any, **values: Any) -> None:
        self.real: Context[Any] = ctx.real if isinstance(ctx, _View) else ctx
        self.store = _Store(ctx.store, values)

    def __getattr__(self, name: str) -> Any:
        return getattr(self.real, name)


class _Store:
    def __init__(self, store: Any, values: dict[str, Any]) -> None:
        self._store, self.values = store, values

    def __getattr__(self, name: str) -> Any:
        return getattr(self._store, name)

    async def get(self, path: str, *args: Any, **kwargs: Any) -> Any:
        if path not in self.values:
            return await self._store.get(path, *args, **kwargs)
        value = self.values[path]
        return await value() if callable(value) else value

    async def set(self, path: str, value: Any) -> None:
        if path in self.values and not callable(self.values[path]):
            self.values[path] = value
        else:
            await self._store.set(path, value)


def guard_agent(agent: Any, guard: Guard) -> None:
    """Judges the history and the scratchpad before each of the agent's model calls."""
    if not isinstance(agent, FunctionAgent | ReActAgent):
        raise TypeError(f"a {type(agent).__name__} cannot be guarded")

    async def take_step(self: Any, ctx: Any, llm_input: Any, tools: Any, memory: Any) -> Any:
        pad = await _Scratchpad.of(self, ctx)

        async def step(turn: Turn) -> Any:
            messages, notes = await threaded(pad.judged)(turn, llm_input)
            view, count = _View(ctx, **{pad.key: notes}), len(notes)
            output = await type(self).take_step(self, view, messages, tools, memory)
            provenance = turn.provenance()
            await pad.extend([(it, provenance) for it in view.store.values[pad.key][count:]])
            await ctx.store.set(_LAST_CALL, provenance)
            for message in (output.response, *output.retry_messages):
                mark(message, provenance)
            return output

        return await awithin(guard, step, repeatable=True)

    async def handle_tool_call_results(self: Any, ctx: Any, results: Any, memory: Any) -> None:
        pad = await _Scratchpad.of(self, ctx)
        for result in results:
            view = _View(ctx, **{pad.key: []})
            await type(self).handle_tool_call_results(self, view, [result], memory)
            provenance = result.get(PROVENANCE, UNKNOWN)
            await pad.extend([(it, provenance) for it in view.store.values[pad.key]])
            if result.return_direct and result.tool_name != "handoff":
                break

    async def finalize(self: Any, ctx: Any, output: Any, memory: Any) -> Any:
        # A ReAct agent joins its whole scratchpad into one message.
        _turn().answers += (await _Scratchpad.of(self, ctx)).provenances
        return await type(self).finalize(self, ctx, output, memory)

    vars(agent)["llm"] = watched(agent.llm, lambda context, plain: _turn().record(context, plain))
    override(agent, take_step=take_step, finalize=finalize)
    override(agent, handle_tool_call_results=handle_tool_call_results)


class _Scratchpad:
    """What an agent has said and been told in this run, and the provenance of each item."""

    def __init__(self, ctx: Any, key: str, is_react: bool) -> None:
        self._ctx, self.key, self._is_react = ctx, key, is_react
        self._items: list[Any] = []
        self.provenances: list[Any] = []

    @classmethod
    async def of(cls, agent: Any, ctx: Any) -> "_Scratchpad":
        is_react = isinstance(agent, ReActAgent)
        pad = cls(ctx, agent.reasoning_key if is_react else agent.scratchpad_key, is_react)
        pad._items = await ctx.store.get(pad.key, default=[])
        known = await ctx.store.get(_NOTES + pad.key, default=[])
        pad.provenances = [*known, *[UNKNOWN] * len(pad._items)][: len(pad._items)]
        return pad

    def judged(self, turn: Turn, history: list[ChatMessage]) -> tuple[list[ChatMessage], list[Any]]:
        """The history and the scratchpad that the model may be sent."""
        stale = turn.judge([*map(provenance_of, history), *self.provenances])
        if not self._is_react:
            return unmarked(withholding([*history, *self._items], stale)), []
        steps = enumerate(self._items, len(history))
        notes = [_withheld_step(it) if at in stale else it for at, it in steps]
        return unmarked(withholding(history, stale)), notes

    async def extend(self, items: list[tuple[Any, Provenance]]) -> None:
        for item, provenance in items:
            self._items.append(item if self._is_react else mark(item, provenance))
            self.provenances.append(provenance)
        await self._save()

    async def clear(self) -> None:
        self._items, self.provenances = [], []
        await self._save()

    async def _save(self) -> None:
        await self._ctx.store.set(self.key, self._items)
        await self._ctx.store.set(_NOTES + self.key, self.provenances)


def _withheld_step(step: object) -> object:
    if isinstance(step, ActionReasoningStep):
        return ActionReasoningStep(thought=WITHHELD, action=step.action, action_input={})
    return ObservationReasoningStep(observation=WITHHELD)


def guard_workflow(
    workflow: Any, guard: Guard, ungated: Ungated, guarded: Callable[[Any], AsyncBaseTool]
) -> None:
    """Makes each run one request. `guarded` is for the tools that turn up only in a run."""
    agents = list(getattr(workflow, "agents", {"": workflow}).values())
    # For a structured answer, the history is read once more and made into one message.
    rereads = any(it.output_cls or it.structured_output_fn for it in (workflow, *agents))

    def run(self: Any, *args: Any, **kwargs: Any) -> Any:
        shared, parent = begin(guard)
        turn = Turn(shared, parent, is_stage=False)

        def end(_: object) -> None:
            turn.end()
            shared.release()

        try:
            # The run's tasks inherit the turn.
            with turn.entered():
                handler = type(self).run(self, *args, **kwargs)
        except BaseException:
            shared.release()
            raise
        handler._result_task.add_done_callback(end)
        return handler

    def in_a_turn(name: str, original: Any) -> Callable[..., Any]:
        special = {"setup_agent": _setup_agent, "call_tool": _call_tool}.get(name)

        @functools.wraps(original)
        async def wrapper(self: Any, ctx: Any, ev: Any) -> Any:
            async def step(turn: Turn) -> Any:
                async def memory() -> Any:
                    real = await ctx.store.get("memory", default=None)
                    read = functools.partial(judged, turn=turn)
                    judges = rereads and name == "parse_agent_output"
                    return real and TurnMemory(
                        covered(real, guard, ungated), turn, read if judges else None
                    )

                call, view = functools.partial(original, self, ev=ev), _View(ctx, memory=memory)
                result = await (special(call, view, turn) if special else call(view))
                output = result.result if isinstance(result, StopEvent) else None
                if isinstance(output, AgentOutput):
                    mark_answer(output.response, turn.provenance())
                return result

            try:
                return await awithin(guard, step)
            except Error:
                # A call with no result would make providers refuse the rest of the thread.
                for agent in agents:
                    await (await _Scratchpad.of(agent, ctx)).clear()
                raise

        return wrapper

    async def call_tool(self: Any, ctx: Any, tool: Any, tool_input: Any) -> ToolOutput:
        real = ctx.real if isinstance(ctx, _View) else ctx
        output: ToolOutput = await type(self)._call_tool(self, real, guarded(tool), tool_input)
        if isinstance(output.exception, Error):
            raise output.exception
        if output.exception and tool not in ungated:
            # Its message may quote what the tool had found.
            output.content = f"The tool failed with {type(output.exception).__name__}."
        return output

    async def get_llm_response(self: Any, ctx: Any, llm_input: Any, *args: Any) -> Any:
        """The last call of a run that has reached its limit of iterations."""
        messages = unmarked(await threaded(judged)(llm_input, _turn()))
        return await type(self)._get_llm_response(self, ctx, messages, *args)

    steps = {name: in_a_turn(name, it) for name, it in workflow._get_steps_from_class().items()}
    override(workflow, run=run, _call_tool=call_tool, _get_llm_response=get_llm_response, **steps)


async def _call_tool(call: Callable[[Any], Any], ctx: Any, turn: Turn) -> Any:
    """The result's provenance goes with its event, since tools run side by side."""
    # The tool's arguments may quote whatever the model had seen.
    turn.history.append(await ctx.store.get(_LAST_CALL, default=UNKNOWN))
    before = await _state_of(ctx)
    result = await call(ctx)
    provenance = turn.provenance()
    if changed := [key for key, it in (await _state_of(ctx)).items() if before.get(key) != it]:
        known = await ctx.store.get(_STATE, default={})
        merged = {key: merge([provenance, known.get(key, provenance)]) for key in changed}
        await ctx.store.set(_STATE, known | merged)
    if isinstance(result, ToolCallResult):
        only_nodes = turn.found and nodes_in(result.tool_output)
        result[PROVENANCE] = turn.request.provenance(turn.found) if only_nodes else provenance
    return result


async def _state_of(ctx: Any) -> dict[str, str]:
    state = await ctx.store.get("state", default=None) or {}
    return {
        str(k): repr(it) for k, it in (state if isinstance(state, dict) else {"": state}).items()
    }


async def _setup_agent(call: Callable[[Any], Any], ctx: Any, turn: Turn) -> Any:
    """The state goes into the question, so what tools wrote there is judged like a message."""
    known: dict[str, Provenance] = await ctx.store.get(_STATE, default={})
    if not known or await ctx.store.get("formatted_input_with_state", default=False):
        return await call(ctx)
    positions = await threaded(turn.judge)(list(known.values()))
    stale = {key for at, key in enumerate(known) if at in positions}
    state = await ctx.store.get("state", default=None)
    if isinstance(state, dict):
        state = {key: WITHHELD if str(key) in stale else it for key, it in state.items()}
    elif stale:
        state = WITHHELD
    setup: AgentSetup = await call(_View(ctx, state=state))
    if turn.history:
        mark(setup.input[-1], merge([turn.provenance(), provenance_of(setup.input[-1])]))
    return setup


def _turn() -> Turn:
    return current.get() or refuse()
