"""A backend for `keyring` that is a file in the temporary home. It is locked while a file `locked` stands beside it."""

import json
from pathlib import Path

from keyring.backend import KeyringBackend
from keyring.errors import KeyringLocked

BACKEND = "support.keychain.FileKeychain"


def items():
    if (Path.home() / "locked").exists():
        raise KeyringLocked
    path = Path.home() / "keychain.json"
    return json.loads(path.read_text()) if path.exists() else {}


class FileKeychain(KeyringBackend):
    priority = 1

    def get_password(self, service, username):
        return items().get(username)

    def set_password(self, service, username, password):
        self._save(items() | {username: password})

    def delete_password(self, service, username):
        self._save({name: value for name, value in items().items() if name != username})

    def _save(self, values):
        (Path.home() / "keychain.json").write_text(json.dumps(values))
