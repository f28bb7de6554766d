"""Proving the shared secret without sending it."""

import hmac

NONCE_BYTES = 32


def prove(secret: str, nonce: bytes) -> bytes:
    return hmac.digest(secret.encode(errors="surrogateescape"), b"execsvc-1:" + nonce, "sha256")


def is_proof(proof: bytes, secret: str, nonce: bytes) -> bool:
    return hmac.compare_digest(proof, prove(secret, nonce))
