"""A client's side of SCRAM (RFC 5802), which shares nothing with the broker's."""

import hashlib
import hmac
import secrets
from base64 import b64decode, b64encode

DIGESTS = {"SCRAM-SHA-256": "sha256", "SCRAM-SHA-512": "sha512"}
NUMBERS = {"SCRAM-SHA-256": 1, "SCRAM-SHA-512": 2}


def salted_password(login, salt, iterations):
    return hashlib.pbkdf2_hmac(DIGESTS[login.mechanism], login.password.encode(), salt, iterations)


def upsertion(login, iterations=4096):
    """An entry of AlterUserScramCredentials."""
    salt = secrets.token_bytes(16)
    return {
        "name": login.user,
        "mechanism": NUMBERS[login.mechanism],
        "iterations": iterations,
        "salt": salt,
        "salted_password": salted_password(login, salt, iterations),
    }


def scram_exchange(login, exchange):
    """`exchange` sends a token and returns the server's. The server must prove that it knows the password too."""
    digest = DIGESTS[login.mechanism]
    nonce = secrets.token_hex(12)
    first = f"n={login.user.replace('=', '=3D').replace(',', '=2C')},r={nonce}"
    challenge = exchange(f"n,,{first}".encode()).decode()
    given = dict(attribute.split("=", 1) for attribute in challenge.split(","))
    assert given["r"].startswith(nonce)

    salted = salted_password(login, b64decode(given["s"]), int(given["i"]))
    final = f"c=biws,r={given['r']}"
    transcript = f"{first},{challenge},{final}".encode()
    client_key = hmac.digest(salted, b"Client Key", digest)
    signature = hmac.digest(hashlib.new(digest, client_key).digest(), transcript, digest)
    proof = bytes(a ^ b for a, b in zip(client_key, signature, strict=True))
    verdict = exchange(f"{final},p={b64encode(proof).decode()}".encode())
    assert verdict == b"v=" + b64encode(hmac.digest(hmac.digest(salted, b"Server Key", digest), transcript, digest))
