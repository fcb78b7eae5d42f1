"""Millrace brokers with their ZooKeeper, and KRaft nodes that are each broker and controller.

`settings` go to every broker. Broker N is in the rack `rack-N`.
"""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import Self

from harness.broker import Settings
from harness.cluster import Cluster
from harness.cluster_view import NO_BROKER, quorum_leader
from harness.java import QUICK_START
from harness.kafka import Kafka
from harness.millrace import Millrace
from harness.paths import millrace_binary
from harness.process import free_port, run
from harness.security import Security
from harness.zookeeper import ZooKeeper


def _identity(node: int) -> Settings:
    return {"node.id": node, "broker.rack": f"rack-{node}"}


def metadata_command(*args: str | Path) -> str:
    return run([millrace_binary(), "metadata", *args]).decode()


class MillraceCluster(Cluster):
    name = "millrace"

    def __init__(
        self,
        folder: Path,
        settings: Settings | None = None,
        *,
        size: int = 3,
        prefix: Sequence[str] = (),
        ensemble: int = 1,
        security: Security | None = None,
    ) -> None:
        self.zookeeper = ZooKeeper(folder, ensemble)
        shared = {"zookeeper.connect": self.zookeeper.connect, **(settings or {})}
        brokers = [
            Millrace(folder / f"broker-{node}", {**_identity(node), **shared}, prefix=prefix, security=security)
            for node in range(1, size + 1)
        ]
        super().__init__(folder, brokers)

    def claim(self) -> tuple[int, int]:
        """The controller and its epoch, as ZooKeeper has them."""
        [(node, epoch)] = re.findall(r"^controller (\S+) epoch=(\d+)", self.metadata("dump"), re.MULTILINE)
        return NO_BROKER if node == "none" else int(node), int(epoch)

    def _claimed_controller(self) -> int:
        return self.claim()[0]

    @property
    def pids(self) -> list[int]:
        return [*super().pids, *(server.pid for server in self.zookeeper.servers)]

    def start(self, *nodes: int) -> Self:
        """Starts ZooKeeper too, if it is down."""
        self.zookeeper.start()
        return super().start(*nodes)

    def metadata(self, action: str, *args: str | Path) -> str:
        """Runs `millrace metadata` on this cluster's ZooKeeper."""
        return metadata_command(action, "--zookeeper", self.zookeeper.connect, *args)

    def close(self) -> None:
        super().close()
        self.zookeeper.kill()


class KafkaCluster(Cluster):
    name = "kafka"

    def __init__(
        self,
        folder: Path,
        settings: Settings | None = None,
        *,
        size: int = 3,
        prefix: Sequence[str] = (),
        jvm_flags: Sequence[str] = (*QUICK_START, "-Xmx1g"),
        security: Security | None = None,
    ) -> None:
        voters = {node: f"127.0.0.1:{free_port()}" for node in range(1, size + 1)}

        def new_node(node: int) -> Kafka:
            port = free_port()
            quorum: Settings = {
                "controller.quorum.voters": ",".join(f"{voter}@{address}" for voter, address in voters.items()),
                "listeners": f"PLAINTEXT://127.0.0.1:{port},CONTROLLER://{voters[node]}",
                "offsets.topic.replication.factor": min(size, 3),
                "transaction.state.log.replication.factor": min(size, 3),
                "transaction.state.log.min.isr": min(size, 2),
            }
            own = {**_identity(node), **quorum, **(settings or {})}
            return Kafka(
                folder / f"broker-{node}", own, port=port, prefix=prefix, jvm_flags=jvm_flags, security=security
            )

        super().__init__(folder, [new_node(node) for node in voters])

    def _claimed_controller(self) -> int:
        return quorum_leader(*self.brokers[self.serving[0]].admin_door)


CLUSTERS: dict[str, type[MillraceCluster | KafkaCluster]] = {"millrace": MillraceCluster, "kafka": KafkaCluster}
