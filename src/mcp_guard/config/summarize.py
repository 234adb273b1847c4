"""Summaries of long prose by a local model."""

from typing import Annotated, Literal
from urllib.parse import urlsplit

from pydantic import AfterValidator, BeforeValidator, Field, JsonValue, PositiveInt

from mcp_guard.config.section import Seconds, Section, Text, Texts, seconds

FOR_EVER = -1
_PORT = 11434


def _address(value: str) -> str:
    """OLLAMA_HOST is usually written without a scheme, and then means its own port unless it names one."""
    address = value if "://" in value else f"http://{value}"
    parts = urlsplit(address)
    if parts.scheme not in ("http", "https") or not parts.hostname or parts.port == 0:
        raise ValueError("expected an address such as http://127.0.0.1:11434")
    if "://" not in value and parts.port is None:
        address = parts._replace(netloc=f"{parts.netloc.removesuffix(':')}:{_PORT}").geturl()
    return address.rstrip("/")


def _keep_alive(value: object) -> float:
    return FOR_EVER if str(value) == str(FOR_EVER) else seconds(value)


class Summarize(Section):
    enabled: bool = False
    url: Annotated[Text, AfterValidator(_address)] = "http://127.0.0.1:11434"
    model: Text = "llama3.2:3b"
    options: dict[str, JsonValue] = Field(default_factory=dict)
    keep_alive: Annotated[float, BeforeValidator(_keep_alive)] = 1800
    think: bool | Literal["low", "medium", "high"] = False
    time_budget: Seconds = 15
    min_tokens: PositiveInt = 1000
    target_ratio: Annotated[float, Field(gt=0, lt=1)] = 0.3
    min_facts_kept: Annotated[float, Field(ge=0, le=1)] = 0.97
    exclude: Texts = ()
