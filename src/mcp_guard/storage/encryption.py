"""Encrypts what is stored under a reference, with a key that only the reference gives."""

from __future__ import annotations

import secrets

_NONCE_BYTES = 12


class Key:
    """Derived from a random reference of at least 80 bits. `digest` names the row, and gives no key back."""

    def __init__(self, ref: str) -> None:
        from cryptography.hazmat.primitives.ciphers.aead import AESGCM
        from cryptography.hazmat.primitives.hashes import SHA256
        from cryptography.hazmat.primitives.kdf.hkdf import HKDF

        derived = HKDF(SHA256(), 64, salt=None, info=b"mcp-guard snapshot").derive(ref.encode(errors="replace"))
        self.digest, self._cipher = derived[:32], AESGCM(derived[32:])

    def encrypt(self, clear: bytes) -> bytes:
        nonce = secrets.token_bytes(_NONCE_BYTES)
        return nonce + self._cipher.encrypt(nonce, clear, None)

    def decrypt(self, body: bytes) -> bytes:
        """Raises ValueError."""
        from cryptography.exceptions import InvalidTag

        try:
            return self._cipher.decrypt(body[:_NONCE_BYTES], memoryview(body)[_NONCE_BYTES:], None)
        except InvalidTag:
            raise ValueError("a snapshot is not as it was stored") from None
