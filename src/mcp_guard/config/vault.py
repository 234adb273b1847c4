"""The values behind `${secret:NAME}`: in the system's keychain or, where there is none, in a private file.

The file lists every name, so the keychain is opened only for a value that it holds. Opening it blocks, as it may ask
the user to unlock it.
"""

from __future__ import annotations

import json
import os
import re
import secrets
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING

from mcp_guard.config.state import edit_lock
from mcp_guard.core.model import GuardError, Json

if TYPE_CHECKING:
    from keyring.backend import KeyringBackend

NAME = r"[A-Za-z0-9_][A-Za-z0-9_.-]*"

_SERVICE = "mcp-guard"
_WAY_TO_THE_KEYCHAIN = ("DBUS_SESSION_BUS_ADDRESS", "PYTHON_KEYRING_BACKEND")
"""Some hosts start the gateway without these, so they are noted with each value."""


class KeychainError(GuardError):
    pass


class Vault:
    """Its methods raise GuardError."""

    def __init__(self, home: Path) -> None:
        self._home, self.path = home, home / "secrets.json"

    def places(self) -> dict[str, str]:
        """For each name that an entry can refer to, `keychain` or `file`."""
        users = {name: record for name, record in self._records().items() if re.fullmatch(NAME, name)}
        return {name: "file" if "value" in record else "keychain" for name, record in users.items()}

    def version(self, name: str) -> str | None:
        """Changes whenever the value is set."""
        return self._records().get(name, {}).get("version")

    def get(self, name: str) -> str | None:
        record = self._records().get(name)
        if record is None or "value" in record:
            return str(record["value"]) if record else None
        with _keychain(record) as keychain:
            return keychain.get_password(_SERVICE, record["account"])

    @staticmethod
    def check_name(name: str) -> None:
        if not re.fullmatch(NAME, name):
            raise GuardError("A secret's name may hold only letters, digits, `_`, `.` and `-`.")

    def set(self, name: str, value: str) -> None:
        record: Json = {"version": secrets.token_hex(6)}
        in_keychain = has_keychain()
        with edit_lock(self._home):
            records = self._records()
            if in_keychain:
                # The suffix keeps two state folders from sharing one item.
                record["account"] = records.get(name, {}).get("account") or f"{name}.{record['version']}"
                record["environment"] = {key: os.environ[key] for key in _WAY_TO_THE_KEYCHAIN if key in os.environ}
                with _keychain(record) as keychain:
                    keychain.set_password(_SERVICE, record["account"], value)
            self._write(records | {name: record if in_keychain else record | {"value": value}})

    def remove(self, name: str) -> None:
        with edit_lock(self._home):
            records = self._records()
            if "account" in (record := records.pop(name, {})):
                with _keychain(record) as keychain:
                    if keychain.get_password(_SERVICE, record["account"]) is not None:
                        keychain.delete_password(_SERVICE, record["account"])
            self._write(records)

    def _records(self) -> dict[str, Json]:
        try:
            return {name: dict(record) for name, record in json.loads(self.path.read_bytes()).items()}
        except (FileNotFoundError, NotADirectoryError):
            return {}
        except (OSError, ValueError, TypeError, AttributeError) as error:
            line = f":{error.lineno}" if isinstance(error, json.JSONDecodeError) else ""
            raise GuardError(f"{self.path}{line} cannot be read ({type(error).__name__})") from None

    def _write(self, records: dict[str, Json]) -> None:
        draft = self.path.with_suffix(".tmp")
        with open(draft, "w", encoding="utf-8", opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
            json.dump(records, file, indent=2)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(self.path)


def has_keychain() -> bool:
    """The backends that `keyring` falls back to, which store nothing, have a priority of 0 or less."""
    with suppress(GuardError), _keychain({}) as keychain:
        return bool(keychain.priority > 0)
    return False


@contextmanager
def _keychain(record: Json) -> Iterator[KeyringBackend]:
    import keyring

    for key in _WAY_TO_THE_KEYCHAIN:
        if value := record.get("environment", {}).get(key):
            os.environ.setdefault(key, value)
    try:
        keyring.core.init_backend()  # one that was out of reach a moment ago may be there now
        yield keyring.get_keyring()
    except Exception as error:  # each backend has errors of its own
        raise KeychainError(f"the system's keychain is locked or out of reach ({type(error).__name__})") from None
