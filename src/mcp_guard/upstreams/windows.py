"""Command lines for Windows batch files, such as `npx.cmd`, whose arguments pass through cmd.exe."""

import re
from collections.abc import Sequence

from mcp_guard.core.model import GuardError

_SPECIAL = re.compile(r'[()\[\]%!^"`<>&|;, *?]')


def is_batch_file(program: str) -> bool:
    return program.lower().endswith((".cmd", ".bat"))


def batch_command_line(program: str, arguments: Sequence[str]) -> str:
    """cmd.exe reads an argument twice: on this line, and again where the batch file hands it on with `%*`."""
    if any("\n" in argument or "\r" in argument for argument in arguments):
        raise GuardError("a .cmd launcher cannot be given an argument with a line break")
    return " ".join([_escaped(program), *(_escaped(_escaped(_quoted(argument))) for argument in arguments)])


def _quoted(argument: str) -> str:
    """For the program at the end, where backslashes count only before a quote."""
    inner = re.sub(r'(\\*+)("|\Z)', lambda run: run[1] * 2 + ('\\"' if run[2] else ""), argument)
    return f'"{inner}"'


def _escaped(text: str) -> str:
    return _SPECIAL.sub(r"^\g<0>", text)
