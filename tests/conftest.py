"""Every test runs in a home of its own, so that none can read or change this machine's hosts or keychain."""

import logging
import os

import pytest
from hypothesis import HealthCheck, settings
from hypothesis.internal.conjecture import providers

from support import ROOT
from support.rig import Rig

settings.register_profile(
    "seeded", derandomize=True, max_examples=60, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
settings.register_profile("long", settings.get_profile("seeded"), derandomize=False, max_examples=600)
settings.load_profile("seeded")
# Hypothesis also draws the literals of every module that is loaded, so the examples would depend on earlier tests.
providers._get_local_constants = lambda: providers._local_constants

MOVES_A_HOSTS_FILES = ("CLAUDE_", "CLINE_", "CODEX_", "COPILOT_", "GEMINI_", "OPENCODE_", "XDG_", "MCP_GUARD_")


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    """The temporary HOME. The state folder and the working folder are temporary too, and no model is in reach."""
    for name in [name for name in os.environ if name.startswith(MOVES_A_HOSTS_FILES)]:
        monkeypatch.delenv(name)
    for name in ("APPDATA", "LOCALAPPDATA", "HF_HOME", "HF_HUB_CACHE", "DBUS_SESSION_BUS_ADDRESS"):
        monkeypatch.delenv(name, raising=False)
    for name in [name for name in os.environ if name.upper().endswith("_PROXY")]:
        monkeypatch.delenv(name)
    folder = tmp_path / "home"
    folder.mkdir()
    monkeypatch.setenv("HOME", str(folder))
    monkeypatch.setenv("USERPROFILE", str(folder))
    monkeypatch.setenv("MCP_GUARD_HOME", str(tmp_path / "state"))
    monkeypatch.setenv("MCP_GUARD_SYSTEM_ROOT", str(tmp_path / "system"))
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    monkeypatch.setenv("PYTHON_KEYRING_BACKEND", "keyring.backends.fail.Keyring")
    monkeypatch.chdir(tmp_path)
    return folder


@pytest.fixture
def keychain(home, monkeypatch):
    """Gives the machine a keychain. Calling it returns what that holds."""
    from support import keychain

    monkeypatch.setenv("PYTHON_KEYRING_BACKEND", keychain.BACKEND)
    monkeypatch.setenv("PYTHONPATH", str(ROOT / "tests"), prepend=os.pathsep)
    return keychain.items


@pytest.fixture(autouse=True)
def fresh_logger():
    """A command that a test runs in process sets up logging for good."""
    yield
    logger = logging.getLogger("mcp_guard")
    logger.handlers.clear()
    logger.setLevel(logging.NOTSET)


@pytest.fixture
def state(tmp_path):
    return tmp_path / "state"


@pytest.fixture
def rig(tmp_path):
    with Rig(tmp_path) as rig:
        yield rig


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    """In CI, a test that lacks what it needs is a failure, unless the reason for its skip starts with `Optional:`."""
    report = yield
    is_excused = hasattr(report, "wasxfail") or "Skipped: Optional:" in str(report.longrepr)
    if report.skipped and os.environ.get("CI") and not is_excused:
        report.outcome = "failed"
    return report
