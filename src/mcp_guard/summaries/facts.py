"""The parts of a text that a summary may not lose: paths, ids, versions, URLs, numbers and codes."""

import re

# Scripts that put no space before a number are left out, or a whole sentence would count as one fact.
_LETTER = r"[^\W\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af]"
_CANDIDATE = re.compile(rf"(?:{_LETTER}|[./\\:@#%&=?+~-]|(?<=\d),(?=\d))+")
_MARKS_OF_A_FACT = re.compile(
    r"""
      \d                        # numbers, versions, dates and most ids
    | [/\\]\w | \w[_@]\w        # paths, URLs, snake_case and mail addresses
    | \w\w\.\w | \w\.\w\w       # file and host names, but not e.g.
    | [a-z]{2}[A-Z] | ^\.\w     # camelCase and dotfiles
    | ^(?:E|SIG)[A-Z]{3,}$      # ENOENT and SIGKILL
    | ^--\w                     # flags
    """,
    re.VERBOSE,
)
_COUNTED_NOUN = re.compile(r"([\d.,]+)(?:-[a-z]+)+")
_DASH_BETWEEN_WORDS = re.compile(rf"(?<={_LETTER})(?:--|\.\.\.)(?=[^\W\d])")
# "One" is left out, as it is seldom a count.
_NUMBER_WORDS = "two three four five six seven eight nine ten eleven twelve"
_SPELLED = {word: str(number) for number, word in enumerate(_NUMBER_WORDS.split(), 2)} | {
    word: word for word in ("twenty", "thirty", "forty", "fifty", "hundred", "thousand", "million", "billion")
}


def facts(text: str) -> frozenset[str]:
    """The facts as they are spelled, except that `three`, `3-second` and `3%` all give `3`."""
    found = set()
    for candidate in _CANDIDATE.findall(_DASH_BETWEEN_WORDS.sub(" ", text.replace("\u2212", "-"))):
        word = candidate.rstrip(".:?%&=+-_").lstrip(":#?&=+_")
        if _MARKS_OF_A_FACT.search(word):
            counted = _COUNTED_NOUN.fullmatch(word)
            found.add(counted[1] if counted else word)
        else:
            found.update(_SPELLED[part] for part in word.lower().split("-") if part in _SPELLED)
    return frozenset(found)
