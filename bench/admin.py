"""Topics and live settings. No client outlives its call, so none is running during a measurement."""

from collections.abc import Mapping, Sequence

from confluent_kafka import KafkaException
from confluent_kafka.admin import (  # type: ignore[attr-defined]  # Public, but not marked as exported.
    AdminClient,
    AlterConfigOpType,
    ConfigEntry,
    ConfigResource,
    OffsetSpec,
    ResourceType,
)
from confluent_kafka.cimpl import NewTopic, TopicPartition

from harness import Broker, wait_until
from harness.cluster_view import view_from


def _connect(broker: Broker) -> AdminClient:
    return AdminClient({"bootstrap.servers": broker.bootstrap, "socket.nagle.disable": True, "log_level": 2})


def create_topic(
    brokers: Sequence[Broker], topic: str, partitions: int, own_settings: Mapping[str, int] | None = None
) -> None:
    """Every broker gets a replica of each partition. Returns once they all know of the topic."""
    client = _connect(brokers[0])
    settings = {"min.insync.replicas": "2"} if len(brokers) > 1 else {}
    settings |= {name: str(value) for name, value in (own_settings or {}).items()}
    client.create_topics([NewTopic(topic, partitions, len(brokers), config=settings)])[topic].result()
    wait_until(lambda: all(view_from(broker.port, [topic]).topics for broker in brokers), f"{topic} to be known")


def create_unreplicated(brokers: Sequence[Broker], topic: str, leaders: Sequence[int]) -> None:
    """One partition for each of `leaders`. Returns once all the brokers know of the topic."""
    client = _connect(brokers[0])
    placed = NewTopic(topic, len(leaders), replica_assignment=[[leader] for leader in leaders])
    client.create_topics([placed])[topic].result()
    wait_until(lambda: all(view_from(broker.port, [topic]).topics for broker in brokers), f"{topic} to be known")


def count_records(broker: Broker, topic: str, partitions: int) -> int:
    client = _connect(broker)
    latest = OffsetSpec.latest()  # type: ignore[no-untyped-call]
    ends = client.list_offsets({TopicPartition(topic, index): latest for index in range(partitions)})
    return sum(end.result().offset for end in ends.values())


def described_group(broker: Broker, group: str) -> dict[str, set[int]] | None:
    """The partitions of each member, if the group is stable."""
    client = _connect(broker)
    description = client.describe_consumer_groups([group], request_timeout=30)[group].result()
    if description.state.name != "STABLE":
        return None
    return {m.member_id: {p.partition for p in m.assignment.topic_partitions} for m in description.members}


def delete_topic(brokers: Sequence[Broker], topic: str) -> None:
    """Returns once the files are gone, so that their removal is not charged to the next run."""
    client = _connect(brokers[0])
    client.delete_topics([topic])[topic].result()
    wait_until(lambda: not any(any(b.data_dir.glob(f"{topic}-*")) for b in brokers), f"the files of {topic} to go")


def change_settings(broker: Broker, settings: Mapping[str, int]) -> None:
    """Returns once the running broker reports the new values."""
    changes = [
        ConfigEntry(name, str(value), incremental_operation=AlterConfigOpType.SET) for name, value in settings.items()
    ]
    node = ConfigResource(ResourceType.BROKER, str(broker.settings["node.id"]), incremental_configs=changes)

    def applied() -> bool:
        client = _connect(broker)
        try:
            client.incremental_alter_configs([node], request_timeout=5)[node].result()
            current = client.describe_configs([node], request_timeout=5)[node].result()
        except KafkaException as failure:
            # Removing a network thread closes its connections, perhaps this one. librdkafka's own codes are negative.
            if failure.args[0].code() < 0:
                return False
            raise
        return all(current[name].value == str(value) for name, value in settings.items())

    wait_until(applied, f"{broker.name} to take {settings}")
