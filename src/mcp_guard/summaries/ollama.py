"""The two requests that summaries need of Ollama's HTTP API."""

from __future__ import annotations

from typing import TYPE_CHECKING

from mcp_guard.config.summarize import Summarize
from mcp_guard.core import jsontext
from mcp_guard.core.model import GuardError, Json, as_list, as_object
from mcp_guard.summaries.verdict import Answer

if TYPE_CHECKING:
    import httpx2

_NANOSECONDS = 1e9
_ANSWER_TOKENS = 200


class OllamaError(GuardError):
    """Ollama gave no answer. The message quotes neither the text nor the address, which may hold a password."""


class Ollama:
    """Sets no time limits of its own: the caller cancels."""

    def __init__(self, settings: Summarize) -> None:
        self._settings = settings
        self._http: httpx2.AsyncClient | None = None

    async def load(self) -> None:
        """Bring the model into memory, with the options of later calls: Ollama loads it again if they differ."""
        await self._post("chat", self._chat_request({}))

    async def chat(self, question: Json) -> tuple[Answer, float]:
        """The answer, and the seconds that went into loading the model for it."""
        # Thoughts count towards the limit too, and their length is anyone's guess.
        limit = {} if self._settings.think else {"num_predict": _ANSWER_TOKENS}
        reply = await self._post("chat", self._chat_request(limit) | question)
        text, loading = as_object(reply.get("message")).get("content"), reply.get("load_duration")
        if not isinstance(text, str):
            raise OllamaError("the answer is not Ollama's: check summarize.url")
        # A model whose template does not set its thoughts apart writes them before the answer.
        answer = Answer(text.rpartition("</think>")[2].strip(), complete=reply.get("done_reason") == "stop")
        return answer, loading / _NANOSECONDS if isinstance(loading, int) else 0

    async def capabilities(self) -> list[object]:
        """What the model can do, without loading it."""
        return as_list((await self._post("show", {"model": self._settings.model})).get("capabilities"))

    async def aclose(self) -> None:
        if self._http:
            await self._http.aclose()

    def _chat_request(self, options: Json) -> Json:
        return {
            "model": self._settings.model,
            "messages": [],
            "options": {"temperature": 0, **options, **self._settings.options},
            "keep_alive": self._settings.keep_alive,
            "think": self._settings.think,
            "stream": False,
            # Left to itself, Ollama drops what does not fit the context, and answers as if it had read it all.
            "truncate": False,
            "shift": False,
        }

    async def _post(self, endpoint: str, request: Json) -> Json:
        import httpx2

        # A proxy named by the environment is not to see the text.
        self._http = self._http or httpx2.AsyncClient(timeout=None, trust_env=False)
        try:
            response = await self._http.post(
                f"{self._settings.url}/api/{endpoint}",
                content=jsontext.encode(request),
                headers={"Content-Type": "application/json"},
            )
        except (httpx2.HTTPError, httpx2.InvalidURL) as error:
            cause = type(error).__name__
            raise OllamaError(f"Ollama does not answer ({cause}): run `ollama serve`, or set summarize.url") from None
        if response.status_code == httpx2.codes.NOT_FOUND:
            raise OllamaError(f"Ollama lacks the model: run `ollama pull {self._settings.model}`")
        if not response.is_success:
            raise OllamaError(f"Ollama answered with status {response.status_code}: see its log")
        try:
            return as_object(jsontext.loads(response.content))
        except ValueError:
            raise OllamaError("the answer is not Ollama's: check summarize.url") from None
