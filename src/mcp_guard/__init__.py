"""A gateway for the Model Context Protocol: three tools, short results, nothing lost."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from mcp_guard.core.model import GuardError
    from mcp_guard.library.bounded.options import GuardOptions
    from mcp_guard.library.bounded.values import prune_empty, sort_keys
    from mcp_guard.library.client import guard_client
    from mcp_guard.library.compact import compact_value, tabularize
    from mcp_guard.library.evidence import Evidence, normalize_result, render_evidence
    from mcp_guard.library.gateway import Gateway
    from mcp_guard.library.guard import BudgetExceededError, guard_result
else:
    # The command imports this package too, so each name is loaded when it is first asked for.
    _MODULES = {
        "BudgetExceededError": "library.guard",
        "Evidence": "library.evidence",
        "Gateway": "library.gateway",
        "GuardError": "core.model",
        "GuardOptions": "library.bounded.options",
        "compact_value": "library.compact",
        "guard_client": "library.client",
        "guard_result": "library.guard",
        "normalize_result": "library.evidence",
        "prune_empty": "library.bounded.values",
        "render_evidence": "library.evidence",
        "sort_keys": "library.bounded.values",
        "tabularize": "library.compact",
    }

    def __getattr__(name):
        if name not in _MODULES:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(import_module(f"{__name__}.{_MODULES[name]}"), name)

    def __dir__():
        return list(__all__)


__all__ = [
    "BudgetExceededError",
    "Evidence",
    "Gateway",
    "GuardError",
    "GuardOptions",
    "compact_value",
    "guard_client",
    "guard_result",
    "normalize_result",
    "prune_empty",
    "render_evidence",
    "sort_keys",
    "tabularize",
]
