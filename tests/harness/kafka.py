"""Apache Kafka as a child process: one KRaft node, all of its listeners on loopback."""

import signal
from collections.abc import Sequence
from pathlib import Path

from harness.broker import Broker, Settings
from harness.java import QUICK_START, java_command, run_tool
from harness.process import free_port
from harness.security import Security

CLUSTER_ID = "bWlsbHJhY2UtaGFybmVzcw"


class Kafka(Broker):
    """The default `jvm_flags` favour a quick start: give production flags to measure Kafka."""

    name = "kafka"
    ready_text = "Kafka Server started"
    clean_exit_codes = (0, 128 + signal.SIGTERM)

    def __init__(
        self,
        folder: Path,
        settings: Settings | None = None,
        *,
        port: int | None = None,
        prefix: Sequence[str] = (),
        jvm_flags: Sequence[str] = (*QUICK_START, "-Xmx1g"),
        security: Security | None = None,
    ) -> None:
        super().__init__(folder, settings, port=port, prefix=prefix, security=security)
        self.jvm_flags = list(jvm_flags)
        self._properties = folder / "server.properties"

    def _base_settings(self) -> Settings:
        controller = f"127.0.0.1:{free_port()}"
        return {
            "process.roles": "broker,controller",
            "node.id": 1,
            "controller.quorum.voters": f"1@{controller}",
            "controller.listener.names": "CONTROLLER",
            "listeners": f"PLAINTEXT://{self.bootstrap},CONTROLLER://{controller}",
            "log.dirs": str(self.data_dir),
            "offsets.topic.replication.factor": 1,
            "transaction.state.log.replication.factor": 1,
            "transaction.state.log.min.isr": 1,
            "share.coordinator.state.topic.replication.factor": 1,
            "share.coordinator.state.topic.min.isr": 1,
            "group.initial.rebalance.delay.ms": 0,
        }

    def _security_settings(self, security: Security) -> Settings:
        if not security.authorizer:
            return security.settings(CONTROLLER="PLAINTEXT")
        return {
            **security.settings(CONTROLLER="SASL_PLAINTEXT"),
            **security.sasl_settings("CONTROLLER", ["PLAIN"]),
            "sasl.mechanism.controller.protocol": "PLAIN",
        }

    def prepare(self) -> None:
        super().prepare()
        self._properties.write_text("".join(f"{line}\n" for line in self._setting_lines()))
        first_log_dir = Path(str(self.settings["log.dirs"]).split(",")[0])
        if not (first_log_dir / "meta.properties").exists():
            users = [f"--add-scram={user}" for user in self.security.first_users] if self.security else []
            run_tool("kafka-storage", "format", "--cluster-id", CLUSTER_ID, "--config", self._properties, *users)

    def _command(self) -> list[str]:
        return [*java_command("kafka.Kafka", self.jvm_flags, log_level="INFO"), str(self._properties)]
