"""A TLS listener that is the same on every broker."""

import socket
import ssl
from pathlib import Path

from harness import Broker, Security, Settings
from harness.certificates import PASSWORD, Authority

LISTENER = "SSL"
SECURITY = Security({LISTENER: "SSL"})
# The only ones that the brokers offer. Java would otherwise choose AES-256, which costs more.
VERSION, SUITE = "TLSv1.3", "TLS_AES_128_GCM_SHA256"


def broker_settings(folder: Path) -> Settings:
    authority = Authority(folder)
    return {
        "ssl.keystore.type": "PKCS12",
        "ssl.keystore.location": str(authority.issue().pkcs12()),
        "ssl.keystore.password": PASSWORD,
        "ssl.truststore.type": "PEM",
        "ssl.truststore.location": str(authority.pem()),
        "ssl.enabled.protocols": VERSION,
        "ssl.cipher.suites": SUITE,
    }


def client_settings(broker: Broker) -> dict[str, str]:
    """For librdkafka. Raises unless the broker gives a client that offers every suite the one that is compared."""
    authority = str(broker.settings["ssl.truststore.location"])
    context = ssl.create_default_context(cafile=authority)
    with (
        socket.create_connection(("127.0.0.1", broker.ports[LISTENER]), timeout=60) as plain,
        context.wrap_socket(plain, server_hostname="127.0.0.1") as secured,
    ):
        if (chosen := secured.cipher()) is None or chosen[:2] != (SUITE, VERSION):
            raise RuntimeError(f"{broker.name} chose {chosen}, not {SUITE}")
    return {"security.protocol": "ssl", "ssl.ca.location": authority}
