"""Tasks on the native surface. A server keeps them, and the gateway remembers whose each is and which call made it."""

from __future__ import annotations

from contextlib import suppress
from dataclasses import dataclass
from weakref import WeakKeyDictionary

from mcp_guard.core.model import GuardError, Json, as_object
from mcp_guard.gateway.aggregation import as_protocol_error
from mcp_guard.gateway.hub import Hub
from mcp_guard.pipeline.invoke import CallContext
from mcp_guard.protocol.callers import Caller, Client
from mcp_guard.protocol.client_session import Exchange
from mcp_guard.protocol.errors import INVALID_PARAMS, ProtocolError
from mcp_guard.protocol.messages import RELATED_TASK_KEY, with_meta

_MOST_REMEMBERED = 1000


@dataclass(frozen=True)
class _Task:
    call: CallContext
    own_id: str
    """The id that its server knows it by."""


class TaskRelay:
    def __init__(self, hub: Hub) -> None:
        self._hub = hub
        self._tasks: WeakKeyDictionary[Client, dict[str, _Task]] = WeakKeyDictionary()

    def register(self, result: Json, call: CallContext, *, is_wanted: bool) -> Json:
        """Remember the task that a call made, if it made one. Its id changes only if another server has that id too."""
        is_modern = result.get("resultType") == "task"
        task = result if is_modern else as_object(result.get("task")) if is_wanted else {}
        if not isinstance(own_id := task.get("taskId"), str):
            return result
        known, shown = self._tasks.setdefault(call.caller.client, {}), own_id
        if shown in known and known[shown].call.tool.server != call.tool.server:
            shown = f"{call.tool.server}/{own_id}"
        call.caller = Caller(
            Client(name=call.caller.client.name, user=call.caller.client.user)
        )  # or the entry would keep its own key alive
        known[shown] = _Task(call, own_id)
        if len(known) > _MOST_REMEMBERED:
            del known[next(iter(known))]
        return task | {"taskId": shown} if is_modern else result | {"task": task | {"taskId": shown}}

    async def request(self, method: str, params: Json, caller: Caller) -> Json:
        """`tasks/get`, `tasks/result`, `tasks/update` or `tasks/cancel`. A result is delivered like any other."""
        shown, pipeline = str(params.get("taskId")), self._hub.pipeline
        task = self._tasks.get(caller.client, {}).get(shown)
        if task is None or (server := task.call.tool.server) not in (servers := self._hub.servers(caller.client.user)):
            raise ProtocolError(INVALID_PARAMS, "There is no such task")
        link = servers[server].link(caller.client)
        unlimited = Exchange(caller, token=shown) if method == "tasks/result" else None  # it waits for the task's end
        try:
            with link:
                result = await link.request(method, {**params, "taskId": task.own_id}, caller, exchange=unlimited)
        except GuardError as error:
            raise as_protocol_error(server, error) from None
        if method == "tasks/result":
            return with_meta(await pipeline.deliver_later(task.call, result), {RELATED_TASK_KEY: {"taskId": shown}})
        status = await pipeline.screen(caller.client.user).content(
            {key: value for key, value in result.items() if key != "result"}
        )
        if isinstance(result.get("result"), dict):
            status = status | {"result": await pipeline.deliver_later(task.call, result["result"])}
        return status | {"taskId": shown} if "taskId" in status else status

    async def list(self, params: Json, caller: Caller) -> Json:
        """Each is asked for by itself, since a server's own list could hold the tasks of its other clients."""
        tasks = []
        for shown in list(self._tasks.get(caller.client, {})):
            with suppress(ProtocolError):
                tasks.append(await self.request("tasks/get", {"taskId": shown}, caller))
        return {"tasks": tasks}
