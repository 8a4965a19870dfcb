"""A guarded chain, and the message history that it may keep."""

import functools
from collections.abc import AsyncIterator, Iterator, Sequence
from typing import Any, TypeVar

from langchain_core.chat_history import BaseChatMessageHistory
from langchain_core.messages import AIMessage, BaseMessage
from langchain_core.runnables import ConfigurableFieldSpec, Runnable, RunnableConfig

from .._calls import threaded
from .._request import PROVENANCE
from ._classes import is_a
from ._runner import Runner
from ._watcher import Watcher

Input = TypeVar("Input")
Output = TypeVar("Output")


class GuardedChain(Runnable[Input, Output]):
    def __init__(self, chain: Runnable[Input, Output], runner: Runner) -> None:
        memory = vars(chain).get("memory") if is_a(chain, "Chain") else None
        if memory and (hasattr(memory, "llm") or not getattr(memory, "return_messages", False)):
            raise TypeError(
                f"cannot guard a chain whose {type(memory).__name__} keeps history as bare text; "
                "use a buffer with `return_messages=True`, or a checkpointed graph"
            )
        self._chain = chain
        self._runner = runner
        self._keeps_history = is_a(chain, "RunnableWithMessageHistory")

    @property
    def InputType(self) -> type[Input]:
        return self._chain.InputType

    @property
    def OutputType(self) -> type[Output]:
        return self._chain.OutputType

    @property
    def config_specs(self) -> list[ConfigurableFieldSpec]:
        return self._chain.config_specs

    def get_input_schema(self, config: RunnableConfig | None = None) -> Any:
        return self._chain.get_input_schema(config)

    def get_output_schema(self, config: RunnableConfig | None = None) -> Any:
        return self._chain.get_output_schema(config)

    def invoke(self, input: Input, config: RunnableConfig | None = None, **kwargs: Any) -> Output:
        def step(config: RunnableConfig, watcher: Watcher, whole: bool) -> Output:
            screened = watcher.begin(input, screen=True) if whole else input
            return self._for(watcher).invoke(screened, config, **kwargs)

        return self._runner.call(config, step)

    async def ainvoke(
        self, input: Input, config: RunnableConfig | None = None, **kwargs: Any
    ) -> Output:
        async def step(config: RunnableConfig, watcher: Watcher, whole: bool) -> Output:
            screened = await threaded(watcher.begin)(input, screen=True) if whole else input
            return await self._for(watcher).ainvoke(screened, config, **kwargs)

        return await self._runner.acall(config, step)

    def stream(
        self, input: Input, config: RunnableConfig | None = None, **kwargs: Any
    ) -> Iterator[Output]:
        def step(config: RunnableConfig, watcher: Watcher, whole: bool) -> Iterator[Output]:
            screened = watcher.begin(input, screen=True) if whole else input
            return self._for(watcher).stream(screened, config, **kwargs)

        return self._runner.stream(config, step)

    def astream(
        self, input: Input, config: RunnableConfig | None = None, **kwargs: Any
    ) -> AsyncIterator[Output]:
        async def step(
            config: RunnableConfig, watcher: Watcher, whole: bool
        ) -> AsyncIterator[Output]:
            screened = await threaded(watcher.begin)(input, screen=True) if whole else input
            async for part in self._for(watcher).astream(screened, config, **kwargs):
                yield part

        return self._runner.astream(config, step)

    def _for(self, watcher: Watcher) -> Runnable[Input, Output]:
        if not self._keeps_history:
            return self._chain
        chain: Any = self._chain

        @functools.wraps(chain.get_session_history)
        def history(*args: Any, **kwargs: Any) -> BaseChatMessageHistory:
            return _Marking(chain.get_session_history(*args, **kwargs), watcher)

        copy: Runnable[Input, Output] = chain.model_copy(update={"get_session_history": history})
        return copy


class _Marking(BaseChatMessageHistory):
    """Saves an answer with its provenance, which an output parser has dropped."""

    def __init__(self, history: BaseChatMessageHistory, watcher: Watcher) -> None:
        self._history = history
        self._watcher = watcher

    def __getattr__(self, name: str) -> Any:
        return getattr(self._history, name)

    async def aget_messages(self) -> list[BaseMessage]:
        return await self._history.aget_messages()

    def add_messages(self, messages: Sequence[BaseMessage]) -> None:
        self._history.add_messages(self._marked(messages))

    async def aadd_messages(self, messages: Sequence[BaseMessage]) -> None:
        await self._history.aadd_messages(self._marked(messages))

    def clear(self) -> None:
        self._history.clear()

    def _marked(self, messages: Sequence[BaseMessage]) -> Sequence[BaseMessage]:
        answer = messages[-1] if messages else None
        if isinstance(answer, AIMessage) and PROVENANCE not in answer.response_metadata:
            self._watcher.history.mark(answer, self._watcher.provenance())
        return messages
