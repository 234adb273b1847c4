"""How a request to a server can fail. What matters is whether it may have run."""

from mcp_guard.core.model import GuardError


class NotRunError(GuardError):
    """The request provably did not run."""


class LoginRequiredError(NotRunError):
    pass


class SessionExpiredError(NotRunError):
    """The server refused the request because it has forgotten the session, so a new session may send it again."""


class OutcomeUnknownError(GuardError):
    """The request went out and no usable answer came back. It is never sent again."""


class ConnectionLostError(OutcomeUnknownError):
    """The whole connection ended, not just this request."""
