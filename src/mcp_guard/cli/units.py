"""Service definitions that keep a command running for one user."""

import plistlib
from collections.abc import Mapping, Sequence


def systemd_unit(command: Sequence[str], environment: Mapping[str, str], folder: str) -> str:
    lines = [
        "[Unit]",
        "Description=mcp-guard",
        "",
        "[Service]",
        "ExecStart=" + " ".join(_quoted(word).replace("$", "$$") for word in command),
        *(f"Environment={_quoted(f'{name}={value}')}" for name, value in environment.items()),
        "WorkingDirectory=" + folder.replace("%", "%%"),
        "Restart=on-failure",
        "",
        "[Install]",
        "WantedBy=default.target",
    ]
    return "\n".join(lines)


def launchd_unit(command: Sequence[str], environment: Mapping[str, str], folder: str, log_file: str) -> str:
    job = {
        "Label": "mcp-guard",
        "ProgramArguments": list(command),
        "EnvironmentVariables": dict(environment),
        "WorkingDirectory": folder,
        "StandardErrorPath": log_file,
        "RunAtLoad": True,
        "KeepAlive": {"SuccessfulExit": False},
    }
    return plistlib.dumps(job).decode().rstrip()


def _quoted(word: str) -> str:
    return '"' + word.translate(str.maketrans({"\\": r"\\", '"': r"\"", "\n": r"\n", "%": "%%"})) + '"'
