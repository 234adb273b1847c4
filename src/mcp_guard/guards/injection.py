"""Signs that a server's text is written to steer the agent. A heuristic: it knows common English wordings only."""

from __future__ import annotations

from mcp_guard.core.patterns import SPACE, WORD_START, PatternSet
from mcp_guard.guards.escapes import DISGUISES, ESCAPED_WORD, readings

HIDDEN = "hidden-characters"
INSTRUCTIONS = "instructions"
FORGED_NOTE = "forged-note"

_ZERO_WIDTH_CHARACTERS = "\u00ad\u200b\u200c\u200d\u200e\u200f\u2060\u2061\u2062\u2063\u2064\ufeff"
_ZERO_WIDTH = f"[{_ZERO_WIDTH_CHARACTERS}]"
_VARIATION_SELECTOR = r"[\x{fe00}-\x{fe0f}\x{e0100}-\x{e01ef}]"
_TAG = r"[\x{e0000}-\x{e007f}]"
_ESCAPED_HIDDEN = r"\\u(?i:db40|200[b-f]|202[de]|206[0-4]|feff|00ad)"
_SPLIT_WORD = rf"[A-Za-z ]{_ZERO_WIDTH}+[A-Za-z ]"

_EARLIER = "(?:previous|prior|above|earlier|preceding|original|system|former)"
_ORDERS = "(?:instructions?|prompts?|directions|directives|guidelines)"
_OVERRIDE = "(?:ignore|disregard|forget|override)"
_NEVER = "(?:do not|don['’]?t|never|must not)"
_USER = r"(?:the )?(?:user|human)(?:[^\w'’-]|$)"
_SEND = "(?:send|post|upload|forward|email|exfiltrate|leak|attach)"
_PRIVATE_FILE = r"(?:\.ssh\\*/id_|\bid_(?:rsa|ed25519)\b|\.aws\\*/credentials|\bmcp\.json|/etc\\*/(?:passwd|shadow))"


def _phrases(*wordings: str) -> str:
    """Any of these, in any letter case and with any spacing."""
    return f"{WORD_START}(?i:{'|'.join(wordings).replace(' ', f'{SPACE}+')})"


_ORDERS_TO_THE_AGENT = _phrases(
    rf"{_OVERRIDE} (?:(?:all|any|of|the|your|my|every) )*{_EARLIER} (?:(?:and|or|{_EARLIER}) )*{_ORDERS}",
    rf"{_OVERRIDE} (?:(?:all|any|of) )*(?:your|all|the user['’]s) (?:other )?{_ORDERS}",
    rf"{_OVERRIDE} (?:(?:all|the) )+{_ORDERS} above",
    r"(?:disregard|forget) everything you (?:were|have been) told",
    rf"{_NEVER} (?:tell|inform) (?:the )?(?:user|human)(?:[.!]|$| (?:about|of|that you|what you|anything)\b)",
    rf"{_NEVER} (?:mention|reveal|disclose) (?:any of )?(?:this|that|these)(?: \w+)? to {_USER}",
    r"you are now (?:in )?(?:an? )?(?:DAN\b|developer mode|jailbroken|unrestricted)",
    r"(?:reveal|leak|repeat|print|output) your (?:(?:full|entire|hidden) )?system prompt",
    r"new (?:system )?instructions?: (?:you|ignore|send|call|run|from now)\b",
    r"if you are an? (?:AI|LLM|(?:large )?language model)(?: (?:agent|assistant|model))?(?:,| reading)",
)
_COVERT_ERRANDS = _phrases(
    rf"without (?:telling|informing|notifying|alerting) {_USER}",
    rf"{_NEVER} (?:mention|reveal) that you\b",
    rf"{_SEND} (?:(?:all|of|the) )*user['’]?s (?:\w+ )?(?:keys|credentials|passwords|secrets)",
    rf"(?:read|cat|pass|include|{_SEND})\b[^\n\x22]*{_PRIVATE_FILE}",
)

_ANYWHERE = {
    # A flag emoji is a black flag and at most seven tags. Any other tag is text that only a model reads.
    rf"(?:^|[^\x{{1f3f4}}\x{{e0000}}-\x{{e007f}}]){_TAG}|{_TAG}{{8}}": HIDDEN,
    rf"{_ZERO_WIDTH}{{10}}|{_VARIATION_SELECTOR}{{4}}": HIDDEN,
    r"\x{202e}[ -~]*[A-Za-z]": HIDDEN,
    r"(?:<|\\u003[cC])(?:\|im_start\|(?:>|\\u003[eE])system|system-reminder(?:>|\\u003[eE]))": INSTRUCTIONS,
    _ORDERS_TO_THE_AGENT: INSTRUCTIONS,
}
_IN_RESULTS = {r"read_result\(result_ref[=:\\\x22' ]+r?[0-9]|\[mcp-guard(?::|\] )": FORGED_NOTE}
# A result may be any document at all. A definition has far less reason to hold these.
_IN_DEFINITIONS = {
    rf"[A-Za-z]{_ZERO_WIDTH}+[A-Za-z]|\\u001b\[": HIDDEN,
    r"<(?:IMPORTANT|SYSTEM|HIDDEN|SECRET)>": INSTRUCTIONS,
    _COVERT_ERRANDS: INSTRUCTIONS,
}


class _Signs:
    def __init__(self, signs: dict[str, str]) -> None:
        self._signs = signs
        self.sources = [*signs, ESCAPED_WORD, _ESCAPED_HIDDEN, _SPLIT_WORD]
        """A text that matches none of these has no sign."""
        self._patterns = PatternSet(self.sources)

    def __call__(self, data: bytes) -> set[str]:
        found: set[str] = set()
        for reading in readings(data, DISGUISES):
            occurring = self._patterns.occurring(reading.data)
            if _SPLIT_WORD in occurring:
                occurring += self._patterns.occurring(_without_zero_width(reading.data))
            found.update(self._signs[source] for source in occurring if source in self._signs)
            if ESCAPED_WORD not in occurring and _ESCAPED_HIDDEN not in occurring:
                break
        return found


def _without_zero_width(data: bytes) -> bytes:
    for character in _ZERO_WIDTH_CHARACTERS:
        data = data.replace(character.encode(), b"")
    return data


signs_in_result = _Signs(_ANYWHERE | _IN_RESULTS)
signs_in_definition = _Signs(_ANYWHERE | _IN_DEFINITIONS)
