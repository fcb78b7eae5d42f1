"""Starts real brokers, Millrace or Apache Kafka, behind one interface."""

from harness.broker import Broker, BrokerError, Settings
from harness.java import java_command, run_tool, tool_command
from harness.kafka import Kafka
from harness.millrace import Millrace
from harness.paths import DEPS, ROOT, millrace_binary
from harness.process import free_port, run, wait_until
from harness.security import ADMIN, ADMIN_LISTENER, Login, Security

BROKERS: dict[str, type[Broker]] = {"millrace": Millrace, "kafka": Kafka}

__all__ = [
    "ADMIN",
    "ADMIN_LISTENER",
    "BROKERS",
    "DEPS",
    "ROOT",
    "Broker",
    "BrokerError",
    "Kafka",
    "Login",
    "Millrace",
    "Security",
    "Settings",
    "free_port",
    "java_command",
    "millrace_binary",
    "run",
    "run_tool",
    "tool_command",
    "wait_until",
]
