"""Fixtures for the stores that have two forms."""

import pytest

from support.postgres import NO_POSTGRES, PG_CTL, Postgres


@pytest.fixture(scope="session")
def postgres():
    if not PG_CTL:
        pytest.skip(NO_POSTGRES)
    server = Postgres()
    yield server
    server.close()


@pytest.fixture(params=["sqlite", "postgres"])
def store_url(request):
    """What `store.url` is set to."""
    return request.getfixturevalue("postgres").new_database() if request.param == "postgres" else None
