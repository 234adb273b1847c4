"""Guards every result of a client."""

from __future__ import annotations

import inspect
from collections.abc import Awaitable, Callable
from functools import wraps
from typing import Any, TypeVar, Unpack, cast

from mcp_guard.library.bounded.options import GuardOptions, Rules
from mcp_guard.library.bounded.values import InvalidValueError
from mcp_guard.library.guard import guarded

_Client = TypeVar("_Client")


def guard_client(client: _Client, **options: Unpack[GuardOptions]) -> _Client:
    """A stand-in for the client whose `call_tool`, sync or async, passes each result through `guard_result`.

    Every other attribute, `with` and `async with` reach the client itself, which is not changed.
    """
    if not _is_client(client):
        raise InvalidValueError(f"Expected a client with a call_tool method, but got a {type(client).__name__}.")
    return cast(_Client, _GuardedClient(client, Rules(options)))


class _GuardedClient:
    __slots__ = ("__rules", "__wrapped__")

    def __init__(self, client: Any, rules: Rules) -> None:
        object.__setattr__(self, "__wrapped__", client)
        object.__setattr__(self, "_GuardedClient__rules", rules)

    def __getattr__(self, name: str) -> Any:
        found = getattr(object.__getattribute__(self, "__wrapped__"), name)
        return _guarding(found, self.__rules) if name == "call_tool" else found

    def __setattr__(self, name: str, value: object) -> None:
        setattr(self.__wrapped__, name, value)

    def __delattr__(self, name: str) -> None:
        delattr(self.__wrapped__, name)

    def __dir__(self) -> list[str]:
        return dir(self.__wrapped__)

    def __repr__(self) -> str:
        return f"guard_client({self.__wrapped__!r})"

    # Python looks special methods up on the class, past __getattr__.
    def __enter__(self) -> Any:
        return self.__entered(self.__wrapped__.__enter__())

    def __exit__(self, *error: object) -> Any:
        return self.__wrapped__.__exit__(*error)

    async def __aenter__(self) -> Any:
        return self.__entered(await self.__wrapped__.__aenter__())

    async def __aexit__(self, *error: object) -> Any:
        return await self.__wrapped__.__aexit__(*error)

    def __entered(self, target: Any) -> Any:
        """What `as` binds must be guarded too, even if it is a session and not the client."""
        if target is self.__wrapped__:
            return self
        return _GuardedClient(target, self.__rules) if _is_client(target) else target


def _guarding(call_tool: Callable[..., Any], rules: Rules) -> Callable[..., Any]:
    async def when_done(pending: Awaitable[Any]) -> Any:
        return guarded(await pending, rules)

    async def call_async(*args: Any, **kwargs: Any) -> Any:
        return await when_done(call_tool(*args, **kwargs))

    def call(*args: Any, **kwargs: Any) -> Any:
        result = call_tool(*args, **kwargs)
        return when_done(result) if inspect.isawaitable(result) else guarded(result, rules)

    # Frameworks ask whether a function is a coroutine function before they call it.
    return wraps(call_tool)(call_async if inspect.iscoroutinefunction(call_tool) else call)


def _is_client(candidate: object) -> bool:
    return callable(getattr(candidate, "call_tool", None))
