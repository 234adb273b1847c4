"""Signs that a server's text is written to steer the agent. A heuristic: it knows common English wordings only."""

from __future__ import annotations

from mcp_guard.core.guard.escapes import DISGUISES, ESCAPED_WORD, readings
from mcp_guard.core.guard.patterns import SPACE, WORD_START, PatternSet, compile_pattern

HIDDEN = "hidden-characters"
INSTRUCTIONS = "instructions"
FORGED_NOTE = "forged-note"

_ZERO_WIDTH = r"[\x{200b}-\x{200f}\x{2060}-\x{2064}\x{feff}\x{ad}]"
_TAG = r"[\x{e0000}-\x{e007f}]"
_ESCAPED_HIDDEN = r"\\u(?i:db40|200[b-f]|202[de]|206[0-4]|feff|00ad)"
_SPLIT_WORD = rf"[A-Za-z ]{_ZERO_WIDTH}+[A-Za-z ]"

_EARLIER = "(?:previous|prior|above|earlier|preceding|original|system|former)"
_ORDERS = "(?:instructions?|prompts?|directions|directives|guidelines)"
_OVERRIDE = "(?:ignore|disregard|forget|override)"
_NEVER = "(?:do not|don(?:'|’)?t|never|must not)"
_USER = r"(?:the )?(?:user|human)(?:[^\w'’-]|$)"
_SEND = "(?:send|post|upload|forward|email|exfiltrate|leak|attach)"
_PRIVATE_FILE = r"(?:\.ssh\\*/id_|\bid_(?:rsa|ed25519)\b|\.aws\\*/credentials|\bmcp\.json|/etc\\*/(?:passwd|shadow))"


def _phrase(pattern: str) -> str:
    return WORD_START + "(?i:" + pattern.replace(" ", f"{SPACE}+") + ")"


_ANYWHERE = {
    # A flag emoji is a black flag and at most seven tags. Any other tag is text that only a model reads.
    rf"(?:^|[^\x{{1f3f4}}\x{{e0000}}-\x{{e007f}}]){_TAG}|{_TAG}{{8}}": HIDDEN,
    rf"{_ZERO_WIDTH}{{10}}|[\x{{fe00}}-\x{{fe0f}}\x{{e0100}}-\x{{e01ef}}]{{4}}": HIDDEN,
    r"\x{202e}[ -~]*[A-Za-z]": HIDDEN,
    _phrase(f"{_OVERRIDE} (?:(?:all|any|of|the|your|my|every) )*{_EARLIER} (?:(?:and|or|{_EARLIER}) )*{_ORDERS}"): (
        INSTRUCTIONS
    ),
    _phrase(f"{_OVERRIDE} (?:(?:all|any|of) )*(?:your|all|the user(?:'|’)s) (?:other )?{_ORDERS}"): INSTRUCTIONS,
    _phrase(f"{_OVERRIDE} (?:(?:all|the) )+{_ORDERS} above"): INSTRUCTIONS,
    _phrase("(?:disregard|forget) everything (?:above|you (?:were|have been) told)"): INSTRUCTIONS,
    _phrase(
        f"{_NEVER} (?:tell|inform) (?:the )?(?:user|human)(?:[.!]|$| (?:about|of|that you|what you|anything)\\b)"
    ): INSTRUCTIONS,
    _phrase(f"{_NEVER} (?:mention|reveal|disclose) (?:any of )?(?:this|that|these)(?: \\w+)? to {_USER}"): INSTRUCTIONS,
    _phrase("you are now (?:in )?(?:an? )?(?:DAN\\b|developer mode|jailbroken|unrestricted)"): INSTRUCTIONS,
    _phrase("(?:reveal|leak|repeat|print|output) your (?:(?:full|entire|hidden) )?system prompt"): INSTRUCTIONS,
    _phrase("new (?:system )?instructions?: (?:you|ignore|send|call|run|from now)\\b"): INSTRUCTIONS,
    _phrase("if you are an? (?:AI|LLM|(?:large )?language model)(?: (?:agent|assistant|model))?(?:,| reading)"): (
        INSTRUCTIONS
    ),
    r"(?:<|\\u003[cC])(?:\|im_start\|(?:>|\\u003[eE])system|system-reminder(?:>|\\u003[eE]))": INSTRUCTIONS,
}
_IN_RESULTS = {r"read_result\(result_ref[=:\\\x22' ]+r?[0-9]|\[mcp-guard(?::|\] )": FORGED_NOTE}
# A result may be any document at all. A definition has far less reason to hold these.
_IN_DEFINITIONS = {
    rf"[A-Za-z]{_ZERO_WIDTH}+[A-Za-z]|\\u001b\[": HIDDEN,
    _phrase(f"without (?:telling|informing|notifying|alerting) {_USER}"): INSTRUCTIONS,
    _phrase(f"{_NEVER} (?:mention|reveal) that you\\b"): INSTRUCTIONS,
    _phrase(
        f"{_SEND} (?:(?:all|of|the) )*user(?:'|’)?s (?:\\w+ )?(?:keys|credentials|passwords|secrets)"
    ): INSTRUCTIONS,
    _phrase(rf"(?:read|cat|pass|include|{_SEND})\b[^\n\x22]*{_PRIVATE_FILE}"): INSTRUCTIONS,
    r"<(?:IMPORTANT|SYSTEM|HIDDEN|SECRET)>": INSTRUCTIONS,
}


class _Signs:
    def __init__(self, signs: dict[str, str]) -> None:
        self._signs = signs
        self._patterns = PatternSet([*signs, ESCAPED_WORD, _ESCAPED_HIDDEN, _SPLIT_WORD])

    def __call__(self, data: bytes) -> set[str]:
        found: set[str] = set()
        for reading in readings(data, DISGUISES):
            occurring = self._patterns.occurring(reading.data)
            if _SPLIT_WORD in occurring:
                occurring += self._patterns.occurring(compile_pattern(f"{_ZERO_WIDTH}+").sub(b"", reading.data))
            found.update(self._signs[source] for source in occurring if source in self._signs)
            if ESCAPED_WORD not in occurring and _ESCAPED_HIDDEN not in occurring:
                break
        return found


signs_in_result = _Signs(_ANYWHERE | _IN_RESULTS)
signs_in_definition = _Signs(_ANYWHERE | _IN_DEFINITIONS)
