"""Questions for a modern host, which can only be asked by suspending its request.

The work goes on in a task of its own while the host fetches the answer, so the tool still runs once.
"""

from __future__ import annotations

import asyncio
import itertools
import secrets
from collections.abc import Awaitable, Callable
from dataclasses import replace

from mcp_guard.concurrency import Tasks
from mcp_guard.core.model import Json, as_object, error_result
from mcp_guard.protocol.callers import Caller, Notify, ignore
from mcp_guard.protocol.errors import INTERNAL_ERROR, INVALID_PARAMS, ProtocolError
from mcp_guard.protocol.messages import SUSPENDABLE

Work = Callable[[Caller], Awaitable[Json]]

_MOST_SUSPENDED = 100
_SPENT = (
    "This suspended request has expired, was already continued, or began on another replica. "
    "Nothing ran again; "
    "the outcome of the first run is unknown if it did not answer."
)


class SuspendedRequests:
    def __init__(self, tasks: Tasks, redact: Callable[[Json], Json], expiry_seconds: float = 600) -> None:
        self._tasks, self._redact, self._expiry_seconds = tasks, redact, expiry_seconds
        self._suspended: dict[str, tuple[_Run, asyncio.TimerHandle]] = {}

    async def serve(self, method: str, params: Json, caller: Caller, work: Work) -> Json:
        """The work's result, or an `input_required` result with a token that continues it once."""
        if method not in SUSPENDABLE:
            return await work(caller)
        subject = (method, params.get("name"), params.get("uri"))
        if params.get("requestState") or params.get("inputResponses"):
            token = str(params.get("requestState"))
            if token not in self._suspended or self._suspended[token][0].subject != subject:
                if method == "tools/call":
                    return error_result(_SPENT)
                raise ProtocolError(INVALID_PARAMS, _SPENT)
            run, expiry = self._suspended.pop(token)
            expiry.cancel()
            run.answer(as_object(params.get("inputResponses")))
        elif caller.client.capabilities:
            run = _Run(subject, caller, work, self._tasks)
        else:
            return await work(caller)
        if not (questions := await run.next_questions(caller.notify)):
            return run.outcome.result()
        if len(self._suspended) >= _MOST_SUSPENDED:
            self._expire(next(iter(self._suspended)))
        token = secrets.token_urlsafe(24)
        self._suspended[token] = run, asyncio.get_running_loop().call_later(self._expiry_seconds, self._expire, token)
        return {"resultType": "input_required", "inputRequests": self._redact(questions), "requestState": token}

    def __len__(self) -> int:
        return len(self._suspended)

    def close(self) -> None:
        for token in list(self._suspended):
            self._expire(token)

    def _expire(self, token: str) -> None:
        run, expiry = self._suspended.pop(token)
        expiry.cancel()
        run.stop()


class _Run:
    def __init__(self, subject: object, caller: Caller, work: Work, tasks: Tasks) -> None:
        self.subject = subject
        self.outcome: asyncio.Future[Json] = asyncio.get_running_loop().create_future()
        self._questions: dict[str, tuple[Json, asyncio.Future[Json]]] = {}
        self._numbers = itertools.count(1)
        self._news = asyncio.Event()
        self._notify: Notify = caller.notify
        self._spawned = tasks.spawn(self._work(work, replace(caller, ask=self._ask, notify=self._relay)))

    async def next_questions(self, notify: Notify) -> Json:
        """Wait until there is something to ask or, with nothing, for the outcome."""
        self._notify = notify
        try:
            while not (self._questions or self.outcome.done()):
                self._news.clear()
                await self._news.wait()
        except asyncio.CancelledError:
            self.stop()
            raise
        finally:
            self._notify = ignore
        return {key: question for key, (question, _) in self._questions.items()}

    def answer(self, answers: Json) -> None:
        for key in answers.keys() & self._questions.keys():
            self._questions.pop(key)[1].set_result(as_object(answers[key]))

    def stop(self) -> None:
        self._spawned.cancel()
        while self._questions:
            self._questions.popitem()[1][1].set_exception(ProtocolError(INTERNAL_ERROR, "The host did not answer"))

    async def _work(self, work: Work, caller: Caller) -> None:
        try:
            self.outcome.set_result(await work(caller))
        except Exception as error:
            self.outcome.set_exception(error)
        finally:
            if not self.outcome.done():
                self.outcome.set_exception(
                    ProtocolError(INTERNAL_ERROR, "The request was stopped. Its outcome is unknown.")
                )
            self.outcome.exception()  # nobody may come back for it
            self._news.set()

    async def _ask(self, method: str, params: Json) -> Json:
        key, answer = f"q{next(self._numbers)}", asyncio.get_running_loop().create_future()
        self._questions[key] = {"method": method, "params": params}, answer
        self._news.set()
        try:
            return as_object(await asyncio.shield(answer))
        finally:
            self._questions.pop(key, None)

    def _relay(self, method: str, params: Json) -> None:
        self._notify(method, params)
