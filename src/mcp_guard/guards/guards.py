"""Every guard behind one object, which each entry point asks before a call and after it."""

from __future__ import annotations

import logging
import time
from collections import defaultdict
from collections.abc import Iterable, Sequence
from contextlib import suppress
from functools import cache, lru_cache, partial
from pathlib import Path
from typing import NamedTuple, TypeVar

import anyio

from mcp_guard.config.model import Config
from mcp_guard.config.policy import ArgumentRule
from mcp_guard.core.model import GuardError, Json, Tool, User
from mcp_guard.guards import rules
from mcp_guard.guards.approvals import Approvals, Version
from mcp_guard.guards.arguments import argument_refusal, as_understood, lies_under
from mcp_guard.guards.confirming import chosen_span, first_question, question
from mcp_guard.guards.holds import Holds
from mcp_guard.guards.names import resembles
from mcp_guard.guards.rates import CallTimes, Limit, rate_refusal
from mcp_guard.guards.screening import screen
from mcp_guard.guards.secrets import mask
from mcp_guard.guards.ssrf import Resolve, UrlCheck, system_resolve
from mcp_guard.guards.verdicts import Admission, Ask, Finding, Refusal
from mcp_guard.storage.rates import RateStore

log = logging.getLogger(__name__)

_Value = TypeVar("_Value")
_REFS_REMEMBERED = 16384


class _ToolRules(NamedTuple):
    """What all layers of the configuration say about one tool."""

    refusal: Refusal | None
    arguments: list[tuple[str, dict[str, ArgumentRule], Path]]
    """Each with the name of its setting, and the folder that its paths start from."""
    limits: set[Limit]
    confirmed_by: str | None
    """The setting by which the user is asked before each call."""


class Guards:
    """`previous` is the one from before a reload: the calls that it counted still count."""

    def __init__(
        self, config: Config, home: Path, previous: Guards | None = None, *, resolve: Resolve = system_resolve
    ) -> None:
        self.config, self._home, self._resolve = config, home, resolve
        self.screen = partial(screen, redaction=config.redaction, injection=config.policy.injection)
        """Checks a tool's result, a resource or a prompt. It can be sent to another process."""
        self._policies = [layer.policy for layer in config.layers]
        self._approvals = Approvals(home, config.store.url)
        self._holds = Holds(config, self._approvals)
        self._urls = [(policy, UrlCheck(policy.ssrf, resolve)) for policy in self._policies]
        self._call_times: defaultdict[str, CallTimes] = previous._call_times if previous else defaultdict(CallTimes)
        self._shared_times = RateStore(home, config.store.url) if config.store.url else None
        self._of_groups: dict[tuple[str, ...], Guards] = {}
        self._allows_server = cache(lambda name: all(rules.allows_server(each, name) for each in self._policies))
        self._rules_for = lru_cache(_REFS_REMEMBERED)(partial(_rules_for, config))

    def of(self, user: User) -> Guards:
        """With the restrictions of the user's groups. Users with the same groups get the same object."""
        if not user.groups or not (groups := tuple(filter(self.config.groups.__contains__, user.groups))):
            return self
        if groups not in self._of_groups:
            guards = self._of_groups[groups] = Guards(
                self.config.for_groups(groups), self._home, self, resolve=self._resolve
            )
            if guards._holds.levels == self._holds.levels:
                guards._holds = self._holds  # which has seen the tools
        return self._of_groups[groups]

    def allows(self, tool: Tool) -> bool:
        """Whether the tool may be listed at all."""
        return not self._rules_for(tool.ref, tool.read_only, tool.destructive).refusal

    def allows_ref(self, tool_ref: str) -> bool:
        """Whether the tool's stored results may be read."""
        return not self._rules_for(tool_ref, True, False).refusal

    def allows_server(self, name: str) -> bool:
        """Whether the server is started, and its resources, prompts and instructions are shown."""
        return self._allows_server(name)

    def review(self, tools: Sequence[Tool]) -> list[Finding]:
        """Compare definitions with those seen before, and scan them. Blocks."""
        return self._holds.review([tool for tool in tools if self.allows_ref(tool.ref)])

    def held(self, tool: Tool) -> Refusal | None:
        """Why the tool waits for `mcp-guard approve`, if it does."""
        return self._holds.verdict(tool)[0]

    async def admit(
        self, tool: Tool, arguments: Json, ask: Ask | None, allowed: set[str] | None = None, user: str = ""
    ) -> Admission:
        """Decide on a call, and count it if it may run. The user is asked last, about a call that passed all else.

        `allowed` is given if the user is to be asked before this tool first runs. It holds the tools that they
        have allowed for this session.
        """
        own = self._rules_for(tool.ref, tool.read_only, tool.destructive)
        held, findings = self._holds.verdict(tool)
        understood = as_understood(tool, arguments) if arguments else arguments
        refusal = own.refusal or held or (own.arguments and _argument_refusal(own, understood)) or None
        if own.limits and not refusal and (own.confirmed_by or allowed is not None):
            refusal = await self._over_limit(own.limits, user, count=False)
        for policy, urls in self._urls if understood and not refusal else ():
            if not refusal and (objection := await urls.objection(understood)):
                findings = tuple(dict.fromkeys((*findings, objection.rule)))
                refusal = objection if policy.ssrf.mode == "block" else None
        if not refusal and (own.confirmed_by or allowed is not None):
            refusal = await self._unconfirmed(tool, arguments, own.confirmed_by, ask, allowed, user)
        if own.limits and not refusal:  # other calls may have used up a limit while the user was asked
            refusal = await self._over_limit(own.limits, user, count=True)
        return Admission(refusal, findings)

    def redact(self, text: str) -> str:
        redaction = self.config.redaction
        return mask(text, redaction.patterns) if redaction.mode == "redact" else text

    async def _over_limit(self, limits: set[Limit], user: str, *, count: bool) -> Refusal | None:
        if (shared := self._shared_times) is None:
            return rate_refusal(self._call_times[user], limits, time.monotonic(), count=count)

        def decide() -> Refusal | None:
            with shared.times_of(user) as times:
                return rate_refusal(times, limits, time.time(), count=count)

        try:
            return await anyio.to_thread.run_sync(decide)
        except GuardError as error:
            return Refusal("guard_failure", f"Nothing ran: the rate limit cannot be checked. {error} Try again soon.")

    async def _unconfirmed(
        self, tool: Tool, arguments: Json, setting: str | None, ask: Ask | None, allowed: set[str] | None, user: str
    ) -> Refusal | None:
        if setting:
            if ask is None:
                return Refusal.of_call("confirm", setting, "The user must confirm this call, and this host cannot ask.")
            return None if (await ask(question(tool.ref, arguments))).get("action") == "accept" else _declined(setting)
        # Where the host cannot ask, its own prompt for call_tool is the approval.
        if self.config.policy.confirm_destructive and ask and allowed is not None:
            return None if tool.ref in allowed else await self._first_run(tool, arguments, ask, allowed, user)
        return None

    async def _first_run(self, tool: Tool, arguments: Json, ask: Ask, allowed: set[str], user: str) -> Refusal | None:
        (version,) = Version.of_each([tool], self.config)
        with suppress(GuardError):  # without the record, the user is asked
            if await anyio.to_thread.run_sync(self._approvals.is_allowed, version, user):
                return None
        answer = await ask(first_question(tool.ref, arguments))
        if answer.get("action") != "accept":
            return _declined("policy.confirm_destructive")
        if (span := chosen_span(answer)) != "once":
            allowed.add(tool.ref)
        if span == "always":
            try:
                await anyio.to_thread.run_sync(self._approvals.allow, version, user)
            except GuardError as error:
                log.warning("The approval holds for this session only: %s", error)
        return None


def _declined(setting: str) -> Refusal:
    return Refusal.of_call("confirm", setting, "The user did not confirm the call. Do not try it again unasked.")


def _first(candidates: Iterable[_Value | None]) -> _Value | None:
    return next(filter(None, candidates), None)


def _rules_for(config: Config, tool_ref: str, read_only: bool, destructive: bool) -> _ToolRules:
    policies = [layer.policy for layer in config.layers]
    entries = [
        (layer, f'tools."{glob}"', own)
        for layer in config.layers
        for glob, own in layer.tools.items()
        if (own.arguments or own.rate_limit) and resembles(glob, tool_ref)
    ]
    return _ToolRules(
        _first(rules.ref_refusal(each, tool_ref) or rules.read_only_refusal(each, read_only) for each in policies),
        [(f"{setting}.arguments", own.arguments, layer.folder) for layer, setting, own in entries if own.arguments],
        {Limit("policy.rate_limit", each.rate_limit) for each in policies if each.rate_limit}
        | {Limit(f"{setting}.rate_limit", own.rate_limit, tool_ref) for _, setting, own in entries if own.rate_limit},
        _first(rules.confirming_setting(each, tool_ref, destructive) for each in policies),
    )


def _argument_refusal(own: _ToolRules, arguments: Json) -> Refusal | None:
    return _first(
        argument_refusal(setting, named, arguments, partial(lies_under, folder))
        for setting, named, folder in own.arguments
    )
