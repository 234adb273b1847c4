"""Terminal output as a screen would have shown it. No line is added or removed, so line numbers hold."""

import re
from itertools import pairwise

_COLOUR = re.compile(r"\x1b(?:\[[0-9;:]{0,64}m|\[0?K|\(B)")
_CONTROL = re.compile(r"\x1b(?:\[[0-?]{0,64}[ -/]{0,2}[@-~]|\(B)")
# Window titles, link targets and timestamps: unseen on a screen, but they do hold data.
_UNSEEN = re.compile(r"\x1b[\]_P^][^\x07\x1b\n]*+(?:\x07|\x1b\\)")
_PROGRESS = re.compile(r"\d ?%|\(\d+/\d+\)|\[\d+/\d+\]|\d ?[kKMG]?i?B\b|[=#]{3}|[\u2500-\u259f\u2800-\u28ff]")
_NOT_LETTERS = re.compile(r"[\W\d_]+")


def split_lines(text: str) -> list[str]:
    """The lines as editors and grep count them: only a line feed ends one."""
    return text.replace("\r\n", "\n").removesuffix("\n").split("\n")


def uncoloured(text: str) -> str:
    """The text without its colours, and with all that it says. Cursor moves stay: without them words run together."""
    return _COLOUR.sub("", text) if "\x1b" in text else text


def visible(text: str) -> str:
    """The text without colours, cursor moves, overwritten progress frames and what else a screen hides."""
    text = text.removeprefix("\ufeff")
    if "\x1b" in text:
        text = _CONTROL.sub("", _UNSEEN.sub("", text))
    if "\r" in text and text.count("\r") > text.count("\r\n"):
        text = "\n".join(_last_frames(line) if "\r" in line else line for line in text.split("\n"))
    return text.replace("\r\n", "\n")


def _last_frames(line: str) -> str:
    """A frame goes only if it shows progress and the next has the same words: a lone CR may also end a real line."""
    frames = [frame for frame in line.split("\r") if frame.strip()]
    labels = pairwise(_NOT_LETTERS.sub("", frame[:80]) for frame in frames)
    kept = [
        frame
        for frame, (label, following) in zip(frames, labels, strict=False)
        if not (following.startswith(label) and _PROGRESS.search(frame))
    ]
    return "\r".join(kept + frames[-1:])
