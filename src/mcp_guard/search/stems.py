"""English stems, from the Porter stemmer in SQLite's FTS5."""

import sqlite3
from collections.abc import Iterable
from contextlib import closing


def stems(words: Iterable[str]) -> dict[str, str]:
    """Each word's stem. A word in another script is its own."""
    stemmed = {word: word for word in words}
    english = [word for word in stemmed if word.isascii() and word.isalpha()]
    if english:
        with closing(sqlite3.connect(":memory:")) as database:
            database.execute("create virtual table words using fts5(text, tokenize='porter ascii')")
            database.execute("create virtual table stems using fts5vocab(words, instance)")
            database.execute("insert into words values (?)", [" ".join(english)])
            stemmed |= {english[at]: stem for at, stem in database.execute("select offset, term from stems")}
    return stemmed
