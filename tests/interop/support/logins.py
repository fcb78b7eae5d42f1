"""One way into a secured broker, as each client spells it."""

import ssl
from pathlib import Path
from typing import NamedTuple

from harness import Login


def server_settings(authority, certificate):
    return {
        "ssl.keystore.type": "PEM",
        "ssl.keystore.location": str(certificate.pem()),
        "ssl.truststore.type": "PEM",
        "ssl.truststore.location": str(authority.pem()),
    }


def log_lines(broker, text):
    return [line for line in broker.log_text().splitlines() if text in line]


class Way(NamedTuple):
    listener: str
    trusted: Path | None = None  # Without it, no TLS.
    key: Path | None = None  # With its certificate.
    login: Login | None = None

    @property
    def protocol(self):
        return ("SASL_" if self.login else "") + ("SSL" if self.trusted else "PLAINTEXT")

    def raw(self):
        """The options of a Connection."""
        tls = self.trusted and ssl.create_default_context(cafile=self.trusted)
        if self.key:
            tls.load_cert_chain(self.key)
        return {"listener": self.listener, "tls": tls, "login": self.login}

    def java(self, broker):
        config = {"bootstrap.servers": broker.address(self.listener), "security.protocol": self.protocol}
        if self.trusted:
            config |= {"ssl.truststore.type": "PEM", "ssl.truststore.location": self.trusted}
        if self.key:
            config |= {"ssl.keystore.type": "PEM", "ssl.keystore.location": self.key}
        if self.login:
            config |= {"sasl.mechanism": self.login.mechanism, "sasl.jaas.config": self.login.jaas()}
        return "".join(f"{name}={value}\n" for name, value in config.items())

    def librdkafka(self, broker):
        config = {"bootstrap.servers": broker.address(self.listener), "security.protocol": self.protocol}
        if self.trusted:
            config["ssl.ca.location"] = str(self.trusted)
        if self.key:
            config |= {"ssl.key.location": str(self.key), "ssl.certificate.location": str(self.key)}
        if self.login:
            config |= dict(zip(("sasl.username", "sasl.password", "sasl.mechanism"), self.login, strict=True))
        return config

    def franz_go(self):
        """Variables for the Go client."""
        user, password, mechanism = self.login or ("", "", "")
        values = {"TRUSTS": self.trusted, "KEY": self.key, "USER": user, "PASSWORD": password, "MECHANISM": mechanism}
        return [f"CLIENT_{name}={value}" for name, value in values.items() if value]
