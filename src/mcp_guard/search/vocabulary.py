"""Reads a query in the catalog's own words: through endings, synonyms, typos, abbreviations and compounds."""

import re
import sqlite3
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass

from rapidfuzz import process
from rapidfuzz.distance import OSA, Prefix

from mcp_guard.core.words import words

PARTIAL = 0.7
"""What a near match counts, beside a whole one."""

REMOVING = "delete remove drop erase destroy purge wipe uninstall"
_SYNONYMS = (
    REMOVING,
    "get read show view fetch retrieve open load", "list show browse", "search find query lookup",
    "create add new make generate", "update edit modify change set patch", "write save store put", "move rename",
    "copy duplicate clone", "send post publish", "reply answer respond", "run execute exec evaluate",
    "start launch begin", "stop cancel terminate kill",
    "folder directory", "issue ticket bug task", "event meeting appointment", "image picture photo", "mail email",
    "user member person people", "page website url link site", "chart graph plot diagram", "database db sql",
    "sheet spreadsheet worksheet workbook", "customer client contact", "sprint cycle iteration", "tag label",
    "error exception failure", "details info metadata describe", "comment note", "repository project",
)  # fmt: skip
"""Words that programs use for one another."""
_FILLERS = (
    "a an the this that these those it its i me my we us our you your he she they them their is are was were be been "
    "am do does did have has had can could will would should to of in on at for from by with into as and or but if so "
    "what which who whom when where why how there here please just some any about"
)
_MOST_QUERY_WORDS = 64
_LONGEST_WORD = 40
_BEGINNING = 4
_NUMERONYM = re.compile(r"([a-z])(\d\d?)([a-z])")
_CAPITALS = re.compile(r"\b([A-Z]{2,3})s?\b")


@dataclass(frozen=True)
class Term:
    """A word of a query."""

    word: str
    stem: str
    near_stems: frozenset[str]
    is_initials: bool
    is_known: bool


class Vocabulary:
    def __init__(self, known: Sequence[str], in_names: Collection[str]) -> None:
        self.stem_of = stems(known)
        self._known = known
        self._stems = set(self.stem_of.values())
        self._synonyms: dict[str, set[str]] = defaultdict(set)
        stem_of = stems(" ".join(_SYNONYMS).split())
        for group in map(str.split, _SYNONYMS):
            for word in group:
                self._synonyms[stem_of[word]].update(stem_of[other] for other in group)
        self._in_names = dict.fromkeys(sorted(in_names))
        self._by_beginning: dict[str, list[str]] = defaultdict(list)
        for word in known:
            self._by_beginning[word[:_BEGINNING]].append(word)

    def terms(self, query: str) -> list[Term]:
        """The query's words, each once. One that the catalog lacks is read as part of a name, if it is nearly one."""
        typed = joined(words(query)[:_MOST_QUERY_WORDS], self._in_names)
        typed = [word for word in typed if word not in _FILLERS.split()] or typed
        initials = {capitals.lower() for capitals in _CAPITALS.findall(query)}
        stem_of = stems(word for word in typed if word not in self.stem_of)
        unknown = {word for word, stem in stem_of.items() if stem not in self._stems and stem not in self._synonyms}
        meant = [guess for word in typed for guess in (self._guess(word) if word in unknown else [word])]
        terms = []
        for word in dict.fromkeys(meant):
            stem = stem_of.get(word) or self.stem_of[word]
            near = [*self._abbreviations(word, stem), *(self._lookalikes(word) if word in unknown else [])]
            near += self._synonyms.get(stem, ())
            terms.append(Term(word, stem, frozenset(near), word in initials, word not in unknown))
        return terms

    def _guess(self, word: str) -> list[str]:
        """`k8s`, `confluance` and `writefile` are `kubernetes`, `confluence` and `write file`."""
        if short := _NUMERONYM.fullmatch(word):
            shape = (short[1], int(short[2]) + 2, short[3])
            return [name for name in self._in_names if (name[0], len(name), name[-1]) == shape][:1] or [word]
        if corrected := _corrected(word, list(self._in_names)):
            return [corrected]
        halves = ([word[:at], word[at:]] for at in range(3, min(len(word) - 2, _LONGEST_WORD)))
        return next((pair for pair in halves if all(half in self._in_names for half in pair)), [word])

    def _abbreviations(self, word: str, stem: str) -> Iterator[str]:
        """`repo` and `repository`, either way round."""
        for other in self._by_beginning.get(word[:_BEGINNING], ()):
            shorter, longer = sorted((stem, self.stem_of[other]), key=len)
            if len(shorter) >= _BEGINNING and longer.startswith(shorter):
                yield self.stem_of[other]

    def _lookalikes(self, word: str) -> Iterator[str]:
        """The same word misspelled, or with the ending of another language."""
        if corrected := _corrected(word, self._known):
            yield self.stem_of[corrected]
        for other in self._by_beginning.get(word[:_BEGINNING], ()):
            if Prefix.normalized_similarity(word, other) >= 0.6:
                yield self.stem_of[other]


def stems(spellings: Iterable[str]) -> dict[str, str]:
    """Each word's English stem, from the Porter stemmer in SQLite's FTS5. A word in another script is its own."""
    stemmed = {word: word for word in spellings}
    english = [word for word in stemmed if word.isascii() and word.isalpha()]
    if english:
        with closing(sqlite3.connect(":memory:")) as database:
            database.execute("create virtual table words using fts5(text, tokenize='porter ascii')")
            database.execute("create virtual table stems using fts5vocab(words, instance)")
            database.execute("insert into words values (?)", [" ".join(english)])
            stemmed |= {english[at]: stem for at, stem in database.execute("select offset, term from stems")}
    return stemmed


def joined(parts: Sequence[str], compounds: Collection[str]) -> list[str]:
    """The words, with each pair that spells a compound made one: `Git Hub` is `github`."""
    result: list[str] = []
    last = ""
    for word in parts:
        if last and last + word in compounds:
            result[-1] = last = last + word
        else:
            result.append(last := word)
    return result


def _corrected(word: str, choices: Sequence[str]) -> str | None:
    """The choice that is one slip away, or two in a long word. A short word is one slip from too many others."""
    if not 5 <= len(word) <= _LONGEST_WORD:
        return None
    nearest = process.extractOne(word, choices, scorer=OSA.distance, score_cutoff=1 if len(word) < 9 else 2)
    return nearest[0] if nearest else None
