"""Splits text into words, the same way for whatever is searched and whatever searches it."""

import re
import unicodedata

# Thai, Lao, Myanmar, Khmer, kana and Han put no spaces between words.
UNSPACED = (
    r"\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff"
    r"\u3040-\u30fa\u30fc-\u30ff\u3400-\u9fff\uf900-\ufaff\U00020000-\U0003ffff"
)
# `\w` leaves out the vowel signs of Indic scripts, which stand inside words.
_INDIC = r"\u0900-\u0963\u0966-\u0dff"
_RUN = re.compile(rf"([{UNSPACED}]+)|((?:[^\W_{UNSPACED}]|[{_INDIC}])+)")
# The marks on Latin, Greek, Cyrillic, Hebrew and Arabic letters, which people often leave out.
_ACCENTS = re.compile(r"[\u0300-\u036f\u05b0-\u05bd\u064b-\u065f]")
_ASCII_RUN = re.compile(r"[a-z0-9]+")
# getUser, s3Bucket and HTTPServer have a hump; URLs has none.
_HUMP = re.compile(r"(?<=[a-z])(?=[A-Z])|(?<=[A-Z0-9])(?=[A-Z](?!s(?![a-z]))[a-z])")


def words(text: str) -> list[str]:
    """The words in order, without case or accents, and split across snake_case and camelCase.

    A script without spaces gives its overlapping pairs of characters.
    """
    if text.isascii():
        return _ASCII_RUN.findall(_HUMP.sub(" ", text).lower())
    plain = unicodedata.normalize("NFC", _ACCENTS.sub("", unicodedata.normalize("NFKD", text)))
    found: list[str] = []
    for unspaced, word in _RUN.findall(_HUMP.sub(" ", plain).casefold()):
        found += [word] if word else [unspaced[at : at + 2] for at in range(max(len(unspaced) - 1, 1))]
    return found
