"""How a request can fail, and what each failure proves about whether it ran."""

from __future__ import annotations

from mcp_guard.core.model import GuardError, Json

PARSE_ERROR = -32700
INVALID_REQUEST = -32600
METHOD_NOT_FOUND = -32601
INVALID_PARAMS = -32602
INTERNAL_ERROR = -32603
RESOURCE_NOT_FOUND = -32002
HEADER_MISMATCH = -32020
MISSING_CAPABILITY = -32021
UNSUPPORTED_VERSION = -32022
URL_ELICITATION_REQUIRED = -32042

_REFUSED_BEFORE_DISPATCH = {301, 302, 307, 308, 400, 401, 403, 405, 406, 407, 411, 413, 414, 415, 421, 429, 431}


class RequestError(GuardError):
    status: int | None = None
    """The HTTP status that it came with."""
    retry_after: float | None = None
    """How many seconds the server asked to be left alone."""
    reason: ProtocolError | None = None
    """The JSON-RPC error in the body of an HTTP refusal."""


class ProtocolError(RequestError):
    """A JSON-RPC error, received or to be sent."""

    def __init__(self, code: int, message: str, data: object = None) -> None:
        super().__init__(message)
        self.code, self.message, self.data = code, message, data

    @classmethod
    def of(cls, error: Json) -> ProtocolError:
        return cls(error.get("code", INTERNAL_ERROR), str(error.get("message")), error.get("data"))

    def as_json(self) -> Json:
        return {"code": self.code, "message": self.message} | ({} if self.data is None else {"data": self.data})


class NotRunError(RequestError):
    """The request provably did not run."""


class LoginRequiredError(NotRunError):
    pass


class SessionExpiredError(NotRunError):
    """The server refused the request because it has forgotten the session, so a new session may send it again."""


class OutcomeUnknownError(RequestError):
    """The request went out and no usable answer came back. It is never sent again."""


class ConnectionLostError(OutcomeUnknownError):
    """The whole connection ended, not just this request."""


def http_failure(status: int, message: str, *, in_session: bool) -> RequestError:
    """Only a status that servers give before they look at a request proves that it did not run.

    A 404 is a refusal only where there is a session to forget. Elsewhere it may be the tool's own "not found".
    """
    if in_session and status in (404, 410):
        failure: RequestError = SessionExpiredError(message)
    else:
        failure = (NotRunError if status in _REFUSED_BEFORE_DISPATCH else OutcomeUnknownError)(message)
    failure.status = status
    return failure
