"""Asks one broker what it believes about the cluster. Nothing is cached or retried, as a real client would."""

import socket
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from kafka.protocol.admin import DescribeQuorumRequest, DescribeQuorumResponse
from kafka.protocol.metadata import MetadataRequest, MetadataResponse
from kafka.protocol.sasl import (
    SaslAuthenticateRequest,
    SaslAuthenticateResponse,
    SaslHandshakeRequest,
    SaslHandshakeResponse,
)

from harness.security import Login

NO_BROKER = -1
TIMEOUT_SECONDS = 30


@dataclass(frozen=True)
class Partition:
    leader: int
    leader_epoch: int
    replicas: tuple[int, ...]
    isr: frozenset[int]

    @property
    def in_sync(self) -> bool:
        return self.leader != NO_BROKER and self.isr == set(self.replicas)


@dataclass(frozen=True)
class View:
    """`topics` leaves out those that the broker does not know, and lists partitions in order."""

    brokers: frozenset[int]
    topics: dict[str, list[Partition]]


def framed(request: Any, version: int) -> bytes:
    request.API_VERSION = version
    request.with_header(0, "harness")
    return bytes(request.encode(header=True, framed=True))


def call(
    port: int,
    request: Any,
    response_class: Any,
    version: int,
    login: Login | None = None,
    *,
    host: str = "127.0.0.1",
    timeout: float = TIMEOUT_SECONDS,
) -> Any:
    """Sends one request on a connection of its own. A login must be for PLAIN."""
    with (
        socket.create_connection((host, port), timeout) as connection,
        connection.makefile("rb") as reply,
    ):

        def exchange(request: Any, response_class: Any, version: int) -> Any:
            connection.sendall(framed(request, version))
            if len(prefix := reply.read(4)) < 4:
                raise ConnectionResetError(f"the broker on port {port} closed the connection")
            if len(body := reply.read(size := int.from_bytes(prefix))) < size:
                raise ConnectionResetError(f"the broker on port {port} closed the connection within a reply")
            return response_class.decode(body, version=version, header=True)

        if login:
            exchange(SaslHandshakeRequest(mechanism="PLAIN"), SaslHandshakeResponse, 1)
            token = f"\0{login.user}\0{login.password}".encode()
            exchange(SaslAuthenticateRequest(auth_bytes=token), SaslAuthenticateResponse, 1)
        return exchange(request, response_class, version)


def view_from(
    port: int,
    topics: Sequence[str] | None = None,
    login: Login | None = None,
    *,
    host: str = "127.0.0.1",
    timeout: float = TIMEOUT_SECONDS,
) -> View:
    """Without `topics`, describes them all."""
    asked = None if topics is None else [MetadataRequest.MetadataRequestTopic(name=name) for name in topics]
    request = MetadataRequest(topics=asked, allow_auto_topic_creation=False)
    answer = call(port, request, MetadataResponse, 7, login, host=host, timeout=timeout)
    known = {
        topic.name: [
            Partition(p.leader_id, p.leader_epoch, tuple(p.replica_nodes), frozenset(p.isr_nodes))
            for p in sorted(topic.partitions, key=lambda p: p.partition_index)
        ]
        for topic in answer.topics
        if topic.error_code == 0
    }
    return View(frozenset(broker.node_id for broker in answer.brokers), known)


def quorum_leader(port: int, login: Login | None = None) -> int:
    """KRaft's controller."""
    topic = DescribeQuorumRequest.TopicData
    log = topic(topic_name="__cluster_metadata", partitions=[topic.PartitionData(partition_index=0)])
    answer = call(port, DescribeQuorumRequest(topics=[log]), DescribeQuorumResponse, 0, login)
    if answer.error_code != 0 or answer.topics[0].partitions[0].error_code != 0:
        return NO_BROKER
    return int(answer.topics[0].partitions[0].leader_id)
