"""What tool definitions cost a model on each turn: as a host lists them now, and behind the three tools."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import asdict, dataclass, field
from fnmatch import fnmatchcase

from mcp_guard.cli.columns import say_columns
from mcp_guard.cli.common import say
from mcp_guard.cli.host_options import say_indented
from mcp_guard.cli.probing import as_launched, probe, probe_entries
from mcp_guard.config.model import Config
from mcp_guard.core import jsontext, tokens
from mcp_guard.core.model import GuardError, Json, Tool
from mcp_guard.core.terminal import one_line
from mcp_guard.gateway.surface import generic_tools
from mcp_guard.installer import consent
from mcp_guard.installer import skip_reasons as staying
from mcp_guard.installer.model import Entry, Listing, Machine
from mcp_guard.installer.places import Selection
from mcp_guard.installer.recognising import config_behind, gateway_mode, servers_behind

METHOD = "Tokens are estimated from each tool's name, description and input schema."
_ON_DEMAND = (
    "  This host loads schemas on demand, so it pays less than this now. "
    "`install` keeps its tools as they are, and saves on results."
)


@dataclass(frozen=True)
class ServerCost:
    name: str
    tools: int = 0
    direct: int = 0
    behind_gateway: int = 0
    error: str | None = None


@dataclass
class Report:
    title: str
    source: Json
    error: str | None = None
    on_demand: bool = False
    servers: list[ServerCost] = field(default_factory=list)

    @property
    def total(self) -> ServerCost:
        running = [each for each in self.servers if not each.error]
        behind = _cost(generic_tools([each.name for each in running])) if running else 0
        return ServerCost("total", sum(each.tools for each in running), sum(each.direct for each in running), behind)

    def fields(self) -> Json:
        total = {key: getattr(self.total, key) for key in ("tools", "direct", "behind_gateway")}
        servers = [asdict(each) for each in self.servers]
        return {**self.source, "error": self.error, "on_demand": self.on_demand, "servers": servers, "total": total}

    def show(self) -> None:
        say(one_line(self.title))
        if running := [each for each in self.servers if not each.error]:
            shared = self.total.behind_gateway - sum(each.behind_gateway for each in running)
            costs = [*running, ServerCost("(the three tools)", behind_gateway=shared), self.total]
            rows = [
                ["", c.name, *(f"{n:,}" if n else "" for n in (c.tools, c.direct, c.behind_gateway))] for c in costs
            ]
            say_columns([["", "server", "tools", "tokens, direct", "behind the gateway"], *rows], left=(0, 1))
            if self.on_demand:
                say(_ON_DEMAND)
        for problem in filter(None, [self.error, *(c.error and f"{c.name}: {c.error}" for c in self.servers)]):
            say_indented(problem)
        say()


def of_listing(machine: Machine, listing: Listing, selection: Selection, approves: consent.Approver) -> Report:
    place = listing.place
    report = Report(str(place), place.fields(), listing.error, place.host.settings.get("surface") == "native")
    own = [each for each in listing.entries if gateway_mode(each) != "start" and selection.picks(each.name)]
    reasons = {each.name: staying.reason_not_to_start(each, named=bool(selection.only)) for each in own}
    unapproved = consent.among_entries(machine, place, (each for each in own if not reasons[each.name]))
    if not approves(unapproved):
        reasons |= {each.name: consent.DECLINED for each in unapproved}
    probes = probe_entries(machine, place, [each for each in own if not reasons[each.name]])
    for entry in (each for each in own if each.enabled):
        found = probes.get(entry.name)
        if found and not found.error:
            report.servers.append(_server_cost(entry.name, [tool for tool in found.tools if _is_shown(entry, tool)]))
        else:
            error = (found and found.error) or reasons[entry.name] or "only its host can start it"
            report.servers.append(ServerCost(entry.name, error=error))
    for entry in listing.entries:
        is_picked = not selection.only or any(map(selection.picks, servers_behind(machine, place, entry)))
        if is_picked and gateway_mode(entry) == "start" and not staying.reason_not_to_start(entry, named=False):
            if not approves(consent.behind_gateway(machine, place, entry)):
                report.servers.append(ServerCost(entry.name, error=consent.DECLINED))
                continue
            try:
                with as_launched(machine, place, entry):
                    report.servers += _configured(config_behind(machine, place, entry), selection)
            except GuardError as error:
                report.error = str(error)
    return report


def of_config(config: Config, selection: Selection) -> Report:
    return Report(str(config.path), {"file": str(config.path)}, servers=_configured(config, selection))


def _configured(config: Config, selection: Selection) -> list[ServerCost]:
    probes = probe(config, filter(selection.picks, config.servers)).values()
    return [ServerCost(p.name, error=p.error) if p.error else _server_cost(p.name, p.tools) for p in probes]


def _is_shown(entry: Entry, tool: Tool) -> bool:
    def listed(effect: str) -> bool:
        return any(fnmatchcase(tool.name, glob) for glob in entry.tools(effect))

    return not listed("deny") and (listed("only") or not entry.has("only"))


def _server_cost(name: str, tools: Sequence[Tool]) -> ServerCost:
    """Behind the gateway, a server costs its name in the description of `find_tool`."""
    return ServerCost(name, len(tools), _cost(tool.definition for tool in tools), tokens.estimate(f", {name}"))


def _cost(definitions: Iterable[Json]) -> int:
    sent = ({key: each.get(key) for key in ("name", "description", "inputSchema")} for each in definitions)
    return sum(tokens.estimate(jsontext.dumps(each)) for each in sent)
