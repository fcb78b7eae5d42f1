"""A certificate authority for tests and benchmarks. Its keys live only in the folder that it is given."""

import ipaddress
import itertools
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from pathlib import Path

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec, rsa
from cryptography.hazmat.primitives.serialization import Encoding, PrivateFormat, pkcs12

from harness.process import run

PASSWORD = "store-secret"  # Of every store and encrypted key, unless another is given.
LOOPBACK = ("localhost", "127.0.0.1", "::1")

Key = ec.EllipticCurvePrivateKey | rsa.RSAPrivateKey

_numbers = itertools.count(1)


def _write(stem: Path, suffix: str, content: bytes) -> Path:
    path = stem.with_name(stem.name + suffix)
    path.write_bytes(content)
    return path


def _pem(certificates: Sequence[x509.Certificate]) -> bytes:
    return b"".join(certificate.public_bytes(Encoding.PEM) for certificate in certificates)


def _to_java_store(source: Path, password: str, kind: str) -> Path:
    target = source.with_suffix(f".{kind.lower()}")
    target.unlink(missing_ok=True)
    origin = ["-srckeystore", str(source), "-srcstoretype", "PKCS12", "-srcstorepass", password]
    goal = ["-destkeystore", str(target), "-deststoretype", kind, "-deststorepass", password]
    run(["keytool", "-J-XX:TieredStopAtLevel=1", "-importkeystore", "-noprompt", *origin, *goal])
    return target


def _host_name(host: str) -> x509.GeneralName:
    try:
        return x509.IPAddress(ipaddress.ip_address(host))
    except ValueError:
        return x509.DNSName(host)


@dataclass(frozen=True)
class Certificate:
    """A key and its certificate. Each method writes a file, and returns its path."""

    stem: Path
    key: Key
    chain: Sequence[x509.Certificate]  # Its own, then those of its issuers but for the root.

    def chain_pem(self) -> Path:
        return _write(self.stem, ".crt", _pem(self.chain))

    def key_pem(self, password: str = "") -> Path:
        return _write(self.stem, ".encrypted.key" if password else ".key", self._key_text(password))

    def pem(self, password: str = "") -> Path:
        """The key and the chain in one file, as `ssl.keystore.type=PEM` wants them."""
        content = self._key_text(password) + _pem(self.chain)
        return _write(self.stem, ".encrypted.pem" if password else ".pem", content)

    def pkcs12(self, password: str = PASSWORD) -> Path:
        encryption = serialization.BestAvailableEncryption(password.encode())
        content = pkcs12.serialize_key_and_certificates(b"own", self.key, self.chain[0], self.chain[1:], encryption)
        return _write(self.stem, ".p12", content)

    def jks(self, password: str = PASSWORD, kind: str = "JKS") -> Path:
        """Runs keytool. `kind` may be JCEKS."""
        return _to_java_store(self.pkcs12(password), password, kind)

    def _key_text(self, password: str) -> bytes:
        encryption = (
            serialization.BestAvailableEncryption(password.encode()) if password else serialization.NoEncryption()
        )
        return self.key.private_bytes(Encoding.PEM, PrivateFormat.PKCS8, encryption)


class Authority:
    """A root, or with `parent` an intermediate. Two authorities may share a folder."""

    def __init__(self, folder: Path, subject: str = "CN=Test authority", parent: "Authority | None" = None) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        self._folder = folder
        self._stem = folder / f"authority-{next(_numbers)}"
        self._key = ec.generate_private_key(ec.SECP256R1())
        self._name = x509.Name.from_rfc4514_string(subject)
        extensions = [(x509.BasicConstraints(ca=True, path_length=None), True)]
        self.certificate: x509.Certificate = (parent or self)._sign(self._name, self._key, extensions, expired=False)
        self._issuers: list[x509.Certificate] = [self.certificate, *parent._issuers] if parent else []

    def issue(
        self,
        subject: str | x509.Name = "CN=localhost",
        hosts: Sequence[str] = LOOPBACK,
        *,
        expired: bool = False,
        use_rsa: bool = False,
    ) -> Certificate:
        """Good for a server and for a client. `subject` is spelled as a principal is: "CN=alice,O=Acme"."""
        key: Key = rsa.generate_private_key(65537, 2048) if use_rsa else ec.generate_private_key(ec.SECP256R1())
        name = x509.Name.from_rfc4514_string(subject) if isinstance(subject, str) else subject
        extensions = [(x509.SubjectAlternativeName(map(_host_name, hosts)), False)] if hosts else []
        chain = [self._sign(name, key, extensions, expired), *self._issuers]
        return Certificate(self._folder / f"certificate-{next(_numbers)}", key, chain)

    def pem(self) -> Path:
        return _write(self._stem, ".pem", _pem([self.certificate]))

    def pkcs12(self, password: str = PASSWORD) -> Path:
        """A trust store that Java accepts too."""
        entries = [pkcs12.PKCS12Certificate(self.certificate, b"authority")]
        encryption = serialization.BestAvailableEncryption(password.encode())
        return _write(self._stem, ".p12", pkcs12.serialize_java_truststore(entries, encryption))

    def jks(self, password: str = PASSWORD, kind: str = "JKS") -> Path:
        """Runs keytool."""
        return _to_java_store(self.pkcs12(password), password, kind)

    def _sign(
        self, name: x509.Name, key: Key, extensions: Sequence[tuple[x509.ExtensionType, bool]], expired: bool
    ) -> x509.Certificate:
        now = datetime.now(UTC)
        builder = (
            x509.CertificateBuilder()
            .subject_name(name)
            .issuer_name(self._name)
            .public_key(key.public_key())
            .serial_number(x509.random_serial_number())
            .not_valid_before(now - timedelta(days=30))
            .not_valid_after(now + timedelta(days=-1 if expired else 30))
            .add_extension(x509.SubjectKeyIdentifier.from_public_key(key.public_key()), critical=False)
            .add_extension(x509.AuthorityKeyIdentifier.from_issuer_public_key(self._key.public_key()), critical=False)
        )
        for extension, critical in extensions:
            builder = builder.add_extension(extension, critical)
        return builder.sign(self._key, hashes.SHA256())
