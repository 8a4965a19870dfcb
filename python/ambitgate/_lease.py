"""Leases: what an agent may do, and how much of it."""

import asyncio
import functools
import inspect
import json
import logging
import os
import threading
from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar, cast, overload

from . import _native
from ._calls import StrPath, call, threaded
from ._errors import Denied

F = TypeVar("F", bound=Callable[..., Any])

_log = logging.getLogger("ambitgate")


class Verdict:
    """The recorded answer to a check. It is true only if the action is allowed."""

    def __init__(self, answer: dict[str, Any]) -> None:
        self.answer = answer
        """The whole answer, as the command prints it with `--json`."""
        self.decision: str = answer["decision"]
        """`allow`, `deny` or `approval_required`."""
        self.reason: str = answer["reason"]
        self.evidence_id: str = answer["evidence"]["id"]

    def require(self) -> None:
        """Raises `Denied` unless the action is allowed."""
        if not self:
            raise Denied(self.answer.get("code", self.decision), self.reason, None, self.answer)

    def __bool__(self) -> bool:
        return self.decision == "allow"

    def __repr__(self) -> str:
        return f"<Verdict {self.decision}: {self.reason}>"


class Lease:
    """From `Gate.issue` or `Gate.lease`. As a context manager, it is completed on the way out."""

    def __init__(self, connection: _native.Connection, lease_id: str) -> None:
        self._connection = connection
        self.id = lease_id

    def delegate(self, manifest: StrPath | Mapping[str, Any]) -> "Lease":
        """A child, with as much of `manifest` as this lease has. A refusal raises `Denied`."""
        return Lease._issue(self._connection, manifest, self.id, ".")

    def check(
        self,
        *,
        tool: str | None = None,
        command: str | None = None,
        host: str | None = None,
        read: StrPath | None = None,
        write: StrPath | None = None,
        arguments: object = None,
    ) -> Verdict:
        """Decides and records exactly one action. An allowed tool spends a step.

        The policy's rules are matched against `arguments`: a tool's own, `{"argv": [...]}` for a
        command, or `{"method": ..., "path": ...}` for a host.

        An action that needs approval opens a request, which shows a person `arguments`. Check it
        again once they have answered.
        """
        paths = {"read": read, "write": write}
        action = {name: os.fspath(path) for name, path in paths.items() if path is not None}
        return self._check(
            None, tool=tool, command=command, host=host, arguments=arguments, **action
        )

    def spend(self, *, steps: int = 0, tokens: int = 0, cost_usd: float = 0) -> dict[str, Any]:
        """Counts against this lease and its ancestors, and returns what is left of the budget.

        If that would exceed one of their budgets it raises `Denied`.
        """
        spent = Verdict(self._call("lease/spend", steps=steps, tokens=tokens, cost_usd=cost_usd))
        spent.require()
        return dict(spent.answer["left"])

    @overload
    def tool(self, target: F, /) -> F: ...
    @overload
    def tool(self, target: str, /) -> Callable[[F], F]: ...
    def tool(self, target: F | str, /) -> F | Callable[[F], F]:
        """Guards a function, as the tool of its own name (`@lease.tool`) or `@lease.tool("x")`.

        Each call is checked first, waits for a person if it needs one, and raises `Denied` unless
        it is allowed.
        """
        if isinstance(target, str):
            return lambda function: self._guard(function, target)
        return self._guard(target, target.__name__)

    def show(self) -> dict[str, Any]:
        """Its status, its grant and what is left of its budget."""
        return self._call("lease/show")

    def token(self) -> str:
        """A new bearer token that reaches this lease and its descendants on a server."""
        return str(self._call("lease/token")["token"])

    def heartbeat(self) -> None:
        self._call("lease/heartbeat")

    def complete(self) -> None:
        """Ends it and its descendants, because the work is done."""
        self._call("lease/complete")

    def revoke(self, reason: str) -> None:
        """Ends it and its descendants, whatever they are doing."""
        self._call("lease/revoke", reason=reason)

    adelegate = threaded(delegate)
    acheck = threaded(check)
    aspend = threaded(spend)
    ashow = threaded(show)
    atoken = threaded(token)
    aheartbeat = threaded(heartbeat)
    acomplete = threaded(complete)
    arevoke = threaded(revoke)

    def __enter__(self) -> "Lease":
        return self

    def __exit__(self, *_: object) -> None:
        self.complete()

    async def __aenter__(self) -> "Lease":
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.acomplete()

    def __repr__(self) -> str:
        return f"<Lease {self.id}>"

    @staticmethod
    def _issue(
        connection: _native.Connection,
        manifest: StrPath | Mapping[str, Any],
        parent: str | None,
        workspace: StrPath,
    ) -> "Lease":
        file, value = (None, dict(manifest)) if isinstance(manifest, Mapping) else (manifest, None)
        request = json.dumps({"manifest": value, "parent": parent})
        return Lease(connection, connection.issue(request, file, workspace)["lease_id"])

    def _call(self, operation: str, **request: object) -> dict[str, Any]:
        return dict(call(self._connection, operation, lease_id=self.id, **request))

    def _check(self, keep_waiting: Callable[[str], bool] | None, **action: object) -> Verdict:
        request = json.dumps({"lease_id": self.id, **action})
        return Verdict(self._connection.check(request, keep_waiting))

    def _guard(self, function: F, name: str) -> F:
        signature = inspect.signature(function)

        def permit(cancelled: threading.Event, /, *args: object, **kwargs: object) -> None:
            call = signature.bind(*args, **kwargs)
            call.apply_defaults()
            announced = set()

            def keep_waiting(approval_id: str) -> bool:
                if approval_id not in announced:
                    announced.add(approval_id)
                    _log.warning("%s waits for `ambitgate approvals approve %s`", name, approval_id)
                return not cancelled.is_set()

            arguments = {key: _shown(value) for key, value in call.arguments.items()}
            self._check(keep_waiting, tool=name, arguments=arguments).require()

        def guarded(*args: object, **kwargs: object) -> object:
            permit(threading.Event(), *args, **kwargs)
            return function(*args, **kwargs)

        async def aguarded(*args: object, **kwargs: object) -> object:
            # A person may take minutes, for which the loop's few workers must not be tied up.
            thread, cancelled = ThreadPoolExecutor(1), threading.Event()
            try:
                await asyncio.wrap_future(thread.submit(permit, cancelled, *args, **kwargs))
            finally:
                cancelled.set()
                thread.shutdown(wait=False)
            return await function(*args, **kwargs)

        wrapper = aguarded if inspect.iscoroutinefunction(function) else guarded
        return cast(F, functools.wraps(function)(wrapper))


def _shown(argument: object) -> object:
    """An argument as JSON can carry it to a person."""
    try:
        text = json.dumps(argument, default=repr, allow_nan=False, ensure_ascii=False)
        return json.loads(text.encode())
    except (TypeError, ValueError):
        return ascii(argument)
