import pytest

from mcp_guard.search.finder import Finder


@pytest.fixture(autouse=True)
def closed_finders(monkeypatch):
    """A Finder's child process would otherwise stay for minutes after its test."""
    finders, create = [], Finder.__init__
    monkeypatch.setattr(Finder, "__init__", lambda self, *given: finders.append(self) or create(self, *given))
    yield
    for finder in finders:
        finder.close()
