"""What the tests share: a scripted server, a bare host, and the places of things."""

import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
TOOLS = ROOT / ".tools"
"""Where `make test` installs the real servers and the search model."""

MCP_GUARD = [sys.executable, "-m", "mcp_guard"]
