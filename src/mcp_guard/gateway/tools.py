"""A host's tool calls: the gateway's own tools, and the upstream tools listed beside them or in their place."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING

from mcp_guard.activity.call import Call as Record
from mcp_guard.core import jsontext
from mcp_guard.core.model import META_KEY, Json, Tool, User, as_list, as_object, error_result, text_block
from mcp_guard.gateway import surface
from mcp_guard.gateway.finding import FindToolHandler
from mcp_guard.gateway.hub import Hub
from mcp_guard.gateway.instructions import Instructions
from mcp_guard.gateway.resources import Resources
from mcp_guard.gateway.surface import BadRequestError, split_tool_ref
from mcp_guard.gateway.tasks import TaskRelay
from mcp_guard.pipeline.invoke import CallContext, Errored, NotRun, Outcome, Refused
from mcp_guard.protocol.callers import Caller, Client
from mcp_guard.protocol.errors import URL_ELICITATION_REQUIRED, NotRunError, ProtocolError
from mcp_guard.protocol.headers import check_header_parameters
from mcp_guard.protocol.messages import unknown_tool, with_meta
from mcp_guard.upstreams.upstream import Link
from mcp_guard.views.view import Origin

if TYPE_CHECKING:
    from mcp_guard.scripts.runner import ScriptRunner

_UNKNOWN_TOOL = "Nothing ran: there is no such tool."


class Tools:
    def __init__(self, hub: Hub) -> None:
        self.resources, self.tasks = Resources(hub), TaskRelay(hub)
        self.hub, self.instructions = hub, Instructions(hub)
        self._scripts: ScriptRunner | None = None
        self._finding = FindToolHandler(hub, self.instructions)

    async def call(self, name: str, arguments: Json, caller: Caller, task: Json | None = None) -> Json:
        """Answer a host's `tools/call`. Raises ProtocolError."""
        hub = self.hub
        if name == surface.READ_RESULT or (name in surface.OWN_TOOLS and hub.config.surface == "generic"):
            return await self.call_own(name, arguments, caller)
        if name == surface.RUN_SCRIPT and hub.config.surface == "native":
            return await self.call_own(name, arguments, caller)
        await hub.load()
        if name not in hub.catalog(caller.client.user).listed:
            await hub.settled(caller.client)
        tool = hub.catalog(caller.client.user).listed.get(name)
        if tool is None or not surface.is_listed_to(tool, caller.client):
            return self._not_listed(name, caller.client.user)
        if caller.is_modern and caller.http:
            check_header_parameters(tool.schema, arguments, caller.http.headers)
        outcome = await self._call_by_name(tool, arguments, caller, task)
        if isinstance(outcome, Errored) and outcome.error and not _is_forbidden(outcome.error, caller):
            raise outcome.error
        return outcome.result

    async def call_own(self, name: str, arguments: Json, caller: Caller) -> Json:
        try:
            if name == surface.READ_RESULT:
                return await self.hub.pipeline.read(arguments, caller)
            if not self.hub.is_loaded:
                await self.hub.load()
            if name == surface.FIND_TOOL:
                return await self._finding.find(surface.parse_search(arguments), caller.client)
            if name == surface.RUN_SCRIPT or arguments.get("script") or arguments.get("resume"):
                return await self._run_script(surface.parse_script(arguments), caller)
            call = surface.parse_call(arguments)
        except BadRequestError as error:
            return error_result(str(error))

        def context(tool: Tool) -> CallContext:
            needs_approval = tool.destructive and not caller.client.is_terminal
            return CallContext(tool, call.arguments, caller, call.focus, call.raw, needs_approval=needs_approval)

        outcome = await self.call_by_ref(call.tool_ref, caller, context)
        if isinstance(outcome, Errored) and outcome.error and _is_for_the_host(outcome.error, caller):
            raise outcome.error
        return outcome.result

    async def lookup(self, tool_ref: str, caller: Caller) -> Tool | str | None:
        """For scripts. On the native surface, a tool also goes by the name that it is listed under."""
        hub, user = self.hub, caller.client.user
        catalog = hub.catalog(user)
        if tool_ref not in catalog.by_ref:
            await hub.settled(caller.client)
            catalog = hub.catalog(user)
        if tool := catalog.by_ref.get(tool_ref) or catalog.listed.get(tool_ref.rpartition("mcp-guard__")[2]):
            return tool
        for server, name in split_tool_ref(tool_ref, hub.config.enabled_servers):
            if not (server in hub.pool.upstreams and hub.guards(user).allows_ref(f"{server}.{name}")):
                return None
            with hub.pool.seen_by(hub.pool.upstreams[server], user).link(caller.client) as link:
                try:
                    if (tool := await link.tool(name, caller)) and tool.is_for_the_model:
                        return tool
                except NotRunError:
                    return None
        return await self._finding.advice_on(tool_ref, caller.client)

    async def call_in_script(self, tool_ref: str, arguments: Json, caller: Caller) -> Outcome:
        """On the native surface the host would have asked about each tool, so the user is asked about any write."""
        is_native = self.hub.config.surface == "native"

        def context(tool: Tool) -> CallContext:
            needs_approval = (not tool.read_only if is_native else tool.destructive) and not caller.client.is_terminal
            return CallContext(tool, arguments, caller, needs_approval=needs_approval, in_script=True)

        return await self.call_by_ref(tool_ref, caller, context)

    async def call_by_ref(self, tool_ref: str, caller: Caller, context: Callable[[Tool], CallContext]) -> Outcome:
        """The server is started before the guards decide, so that they judge the tool as it is now."""
        hub, user = self.hub, caller.client.user
        for server, name in split_tool_ref(tool_ref, hub.config.enabled_servers):
            upstream = hub.pool.upstreams.get(server)
            if not (upstream and hub.pipeline.guards.of(user).allows_ref(f"{server}.{name}")):
                # The refusal is the same whether or not there is such a tool.
                return await hub.pipeline.invoke(context(Tool(server, {"name": name})), _unreachable)
            with hub.pool.seen_by(upstream, user).link(caller.client) as link:
                try:
                    tool = await link.tool(name, caller)
                except NotRunError as error:
                    if caller.http and error.retry_after:
                        caller.http.adopt([(b"retry-after", b"%d" % error.retry_after)])
                    return await self._not_started(server, name, error, caller.client)
                if tool and tool.is_for_the_model:
                    call = context(tool)
                    return self._mistake_in(call) or await self._run(link, call)
        return await self._unknown(tool_ref, caller.client)

    async def _run_script(self, script: surface.Script, caller: Caller) -> Json:
        if not self.hub.config.scripts.enabled:
            return error_result("Nothing ran: scripts are switched off (`scripts.enabled`).")
        from mcp_guard.scripts.runner import ScriptRunner

        self._scripts = self._scripts or ScriptRunner(self.hub.pipeline, self)
        return await self._scripts.run(script.text, caller, resume=script.resume, focus=script.focus, raw=script.raw)

    async def _call_by_name(self, listed: Tool, arguments: Json, caller: Caller, task: Json | None) -> Outcome:
        """The host approves such a call by itself, and the server checks its arguments."""
        with self.hub.servers(caller.client.user)[listed.server].link(caller.client) as link:
            try:
                tool = await link.tool(listed.name, caller)
            except NotRunError as error:
                return await self._not_started(listed.server, listed.name, error, caller.client)
            if tool is None:
                return await self._unknown(listed.ref, caller.client)
            keeps_structure = surface.shows_output_schema(tool, self.hub.config.settings_for(tool.ref))
            call = CallContext(tool, arguments, caller, keeps_structure=keeps_structure)
            outcome = await self._run(link, call, task)
        outcome.result = self.tasks.register(outcome.result, call, is_wanted=task is not None)
        if self.hub.config.surface == "native" and "content" in outcome.result:
            outcome.result = _with_block(outcome.result, await self.instructions.rest(tool.server, caller.client))
        return outcome

    async def _run(self, link: Link, call: CallContext, task: Json | None = None) -> Outcome:
        server = call.tool.server
        call.siblings = link.tools
        outcome = await self.hub.pipeline.invoke(call, partial(link.call, call.tool, call.arguments, call.caller, task))
        if any(as_object(block).get("type") == "resource_link" for block in as_list(outcome.result.get("content"))):
            outcome.result = self.resources.with_readable_links(server, outcome.result, call.caller.client)
        if link.restarted:
            link.restarted, outcome.result = False, _with_restart_note(outcome.result, server)
        return outcome

    def _mistake_in(self, call: CallContext) -> Refused | None:
        tool, client = call.tool, call.caller.client
        mistake = surface.argument_mistake(tool, call.arguments)
        if not (mistake and (guards := self.hub.guards(client.user)).allows(tool) and not guards.held(tool)):
            return None
        from mcp_guard.search.signature import abridged_signature

        self._record(tool.ref, mistake[0], "refused", client, call.arguments)
        return Refused(error_result(f"Nothing ran: {mistake[1]}\n{abridged_signature(tool)}"))

    async def _not_started(self, server: str, name: str, error: NotRunError, client: Client) -> Outcome:
        self._record(f"{server}.{name}", "allow", "error", client)
        return await self.hub.pipeline.failure(server, error, client.user)

    async def _unknown(self, tool_ref: str, client: Client) -> NotRun:
        self._record("(unknown)", "unknown_tool", "refused", client)
        return NotRun(error_result(f"{_UNKNOWN_TOOL} {await self._finding.advice_on(tool_ref, client)}"))

    def _record(
        self, tool_ref: str, decision: str, outcome: str, client: Client, arguments: Json | None = None
    ) -> None:
        """A call that ended before it reached the pipeline."""
        self.hub.pipeline.recorder.call(
            Record(
                tool_ref,
                decision,
                outcome,
                origin=Origin(arguments=arguments or {}),
                user=client.user.name,
                host=client.name,
            )
        )

    def _not_listed(self, name: str, user: User) -> Json:
        """Models call a tool that they have found as if it were listed."""
        tools = self.hub.catalog(user).searchable if self.hub.config.surface == "generic" else ()
        meant = [
            tool.ref
            for tool in tools
            if name in (tool.ref, tool.name, *(f"{tool.server}{gap}{tool.name}" for gap in ("_", "__")))
        ]
        if not meant:
            raise unknown_tool(name)
        calls = (f"call_tool(tool_ref={jsontext.dumps(ref)}, arguments={{…}})" for ref in meant[:3])
        return error_result(f"Nothing ran: this tool is not called directly. Use {' or '.join(calls)}.")


async def _unreachable() -> Json:
    raise NotRunError("it is not in use")


def _asks_to_open_a_page(error: Exception) -> bool:
    return isinstance(error, ProtocolError) and error.code == URL_ELICITATION_REQUIRED


def _is_forbidden(error: Exception, caller: Caller) -> bool:
    """A modern host must not get this error. It gets an error result that holds the address instead."""
    return caller.is_modern and _asks_to_open_a_page(error)


def _is_for_the_host(error: Exception, caller: Caller) -> bool:
    can_open_pages = not caller.is_modern and "url" in caller.client.capabilities.get("elicitation", {})
    return can_open_pages and _asks_to_open_a_page(error)


def _with_block(result: Json, text: str) -> Json:
    return {**result, "content": [*as_list(result.get("content")), text_block(text)]} if text else result


def _with_restart_note(result: Json, server: str) -> Json:
    note = f"[mcp-guard] Server {server} was restarted before this call. What it held in memory is gone."
    own = as_object(as_object(result.get("_meta")).get(META_KEY)) | {"restarted": True}
    return with_meta(_with_block(result, note), {META_KEY: own})
