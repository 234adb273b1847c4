"""Service definitions that keep a command running for one user."""

import plistlib
from collections.abc import Mapping, Sequence


def systemd_unit(command: Sequence[str], environment: Mapping[str, str]) -> str:
    lines = [
        "# Save as ~/.config/systemd/user/mcp-guard.service, then: systemctl --user enable --now mcp-guard",
        "[Unit]",
        "Description=mcp-guard",
        "",
        "[Service]",
        "ExecStart=" + " ".join(_quoted(word).replace("$", "$$") for word in command),
        *(f"Environment={_quoted(f'{name}={value}')}" for name, value in environment.items()),
        "Restart=on-failure",
        "",
        "[Install]",
        "WantedBy=default.target",
    ]
    return "\n".join(lines)


def launchd_unit(command: Sequence[str], environment: Mapping[str, str]) -> str:
    job = {
        "Label": "mcp-guard",
        "ProgramArguments": list(command),
        "EnvironmentVariables": dict(environment),
        "RunAtLoad": True,
        "KeepAlive": {"SuccessfulExit": False},
    }
    return plistlib.dumps(job).decode().rstrip()


def _quoted(word: str) -> str:
    return '"' + word.translate(str.maketrans({"\\": r"\\", '"': r"\"", "\n": r"\n", "%": "%%"})) + '"'
