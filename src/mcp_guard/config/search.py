"""How tools are found."""

from typing import Annotated, Literal

from pydantic import BeforeValidator, Field

from mcp_guard.config.section import Section, Text

ENGLISH_MODEL = "Xenova/all-MiniLM-L6-v2"
MULTILINGUAL_MODEL = "ibm-granite/granite-embedding-97m-multilingual-r2"

_SPELLINGS = {"true": "auto", "on": "auto", "yes": "auto", "auto": "auto", "false": False, "off": False, "no": False}


def _switch(value: object) -> object:
    return _SPELLINGS.get(str(value).lower(), value)


class Search(Section):
    semantic: Annotated[Literal["auto", False], BeforeValidator(_switch)] = "auto"
    """`auto` also ranks by meaning when the model is at hand; `false` goes by words alone."""
    model: Annotated[Text, Field(min_length=1)] | None = None
    """A sentence encoder in ONNX form, to use alone: its name on the Hugging Face hub, or a folder."""

    @property
    def models(self) -> tuple[str, ...]:
        if not self.semantic:
            return ()
        return (self.model,) if self.model else (ENGLISH_MODEL, MULTILINGUAL_MODEL)
