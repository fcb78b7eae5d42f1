"""Gives a broker of either kind more listeners, users and an authorizer."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

MECHANISMS = ("PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512")
AUTHORIZER = "org.apache.kafka.metadata.authorizer.StandardAuthorizer"


class Login(NamedTuple):
    user: str
    password: str
    mechanism: str = "PLAIN"

    def jaas(self, accepted: Mapping[str, str] | None = None) -> str:
        """The value of sasl.jaas.config. A PLAIN listener also lists the passwords that it accepts."""
        module = "plain.PlainLoginModule" if self.mechanism == "PLAIN" else "scram.ScramLoginModule"
        options = {"username": self.user, "password": self.password}
        options |= {f"user_{user}": password for user, password in (accepted or {}).items()}
        listed = " ".join(f'{key}="{value}"' for key, value in options.items())
        return f"org.apache.kafka.common.security.{module} required {listed};"


# A super user, known to every listener that takes PLAIN. The harness and the brokers themselves log in as it.
ADMIN = Login("admin", "admin-secret")
ADMIN_LISTENER = "ADMIN"


@dataclass(frozen=True)
class Security:
    """The listener PLAINTEXT stays, on `Broker.port`. Keys and certificates go in the broker's own settings.

    With an authorizer, whoever comes through PLAINTEXT is User:ANONYMOUS and may do nothing. The harness and, unless
    `inter_broker` is given, the brokers then use one more listener: ADMIN_LISTENER, which is SASL_PLAINTEXT.
    """

    listeners: Mapping[str, str] = field(default_factory=dict)  # The protocol of each, by name.
    mechanisms: Sequence[str] = MECHANISMS
    plain_users: Mapping[str, str] = field(default_factory=dict)  # Passwords, by name.
    scram_users: Sequence[Login] = ()  # Made when the cluster is.
    inter_broker: str | None = None
    inter_broker_mechanism: str = "PLAIN"
    authorizer: bool = False
    super_users: Sequence[str] = ()  # Principals, beside ADMIN's.

    @property
    def listeners_added(self) -> dict[str, str]:
        return {**self.listeners, **({ADMIN_LISTENER: "SASL_PLAINTEXT"} if self.authorizer else {})}

    @property
    def first_users(self) -> list[str]:
        """As `kafka-storage --add-scram` takes them."""
        brokers = [] if self.inter_broker_mechanism == "PLAIN" else [self._admin(self.inter_broker_mechanism)]
        return [f"{u.mechanism}=[name={u.user},password={u.password}]" for u in (*self.scram_users, *brokers)]

    def settings(self, **own_protocols: str) -> dict[str, str]:
        """What both kinds of broker share. `own_protocols` are those of listeners that only one kind has."""
        protocols = {"PLAINTEXT": "PLAINTEXT", **self.listeners_added}
        protocol_map = ",".join(f"{name}:{protocol}" for name, protocol in (protocols | own_protocols).items())
        inter_broker = self.inter_broker or (ADMIN_LISTENER if self.authorizer else "PLAINTEXT")
        settings = {"inter.broker.listener.name": inter_broker, "listener.security.protocol.map": protocol_map}
        for listener, protocol in protocols.items():
            if protocol.startswith("SASL_"):
                settings |= self.sasl_settings(listener, MECHANISMS if listener == ADMIN_LISTENER else self.mechanisms)
        if protocols[inter_broker].startswith("SASL_"):
            settings["sasl.mechanism.inter.broker.protocol"] = self.inter_broker_mechanism
        if self.authorizer:
            settings["authorizer.class.name"] = AUTHORIZER
            settings["super.users"] = ";".join([f"User:{ADMIN.user}", *self.super_users])
        return settings

    def sasl_settings(self, listener: str, mechanisms: Sequence[str]) -> dict[str, str]:
        prefix = f"listener.name.{listener.lower()}"
        settings = {f"{prefix}.sasl.enabled.mechanisms": ",".join(mechanisms)}
        for mechanism in mechanisms:
            accepted = {ADMIN.user: ADMIN.password, **self.plain_users} if mechanism == "PLAIN" else None
            settings[f"{prefix}.{mechanism.lower()}.sasl.jaas.config"] = self._admin(mechanism).jaas(accepted)
        return settings

    @staticmethod
    def _admin(mechanism: str) -> Login:
        return ADMIN._replace(mechanism=mechanism)
