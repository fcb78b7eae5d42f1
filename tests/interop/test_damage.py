"""What real clients see of a batch of which no good copy is left."""

import confluent_kafka
import pytest

from harness import wait_until
from support.batches import Record, batch
from support.damage import flip
from support.drivers import DRIVERS
from support.wire import Error

pytestmark = pytest.mark.millrace_only

VALUES = [b"value %d" % number for number in range(6)]
DAMAGED = 3


@pytest.fixture
def damaged(start_broker, connect, name):
    """A broker, its topic with one damaged batch, and a function that undoes the damage."""
    broker = start_broker({"offsets.topic.num.partitions": 1, "group.initial.rebalance.delay.ms": 0})
    client = connect(broker)
    topic = client.create_topic(name)
    for value in VALUES:
        client.append(topic, batch(value))
    broker.stop()
    [segment] = (broker.data_dir / f"{name}-0").glob("*.log")
    position = segment.read_bytes().index(VALUES[DAMAGED])
    flip(segment, position)
    return broker.start(), topic, lambda: flip(segment, position)


@pytest.mark.parametrize("kind", DRIVERS)
def test_client_reads_the_records_on_either_side(damaged, connect, name, kind):
    broker, topic, _ = damaged
    client = connect(broker)
    client.wait_for_coordinator("after")
    assert client.commit("after", topic, DAMAGED + 1) == Error.NONE

    for group, values in (("before", VALUES[:DAMAGED]), ("after", VALUES[DAMAGED + 1 :])):
        read = DRIVERS[kind].consume(broker.bootstrap, name, group, len(values))
        assert read == [(0, Record(None, value)) for value in values]


def test_consumer_waits_at_the_damage_until_it_is_gone(damaged, connect, name):
    broker, topic, undo = damaged
    consumer = confluent_kafka.Consumer({"bootstrap.servers": broker.bootstrap, "group.id": name})
    try:
        consumer.assign([confluent_kafka.TopicPartition(name, 0, 0)])
        assert [message.value() for message in consumer.consume(DAMAGED, 30)] == VALUES[:DAMAGED]
        told = f"{name}-0: offsets 3 to 3 are damaged, and no replica has a good copy"
        wait_until(lambda: told in broker.log_text(), "the log to explain it")
        assert connect(broker).fetch(topic, DAMAGED).error_code == Error.KAFKA_STORAGE_ERROR

        undo()

        assert [message.value() for message in consumer.consume(3, 30)] == VALUES[DAMAGED:]
    finally:
        consumer.close()
