"""Every client produces, and consumes in a group, byte for byte."""

import random

import pytest

from support.batches import CODECS, Record, batch
from support.drivers import DRIVERS, kcat, kcat_in_group

PARTITIONS = range(3)


def awkward_records(null_headers):
    noise = random.Random(1).randbytes
    records = [
        Record(b"key", b"value"),
        Record(None, b"no key"),
        Record(b"no value", None),
        Record(b"", b""),
        Record(bytes(range(256)), bytes(reversed(range(256)))),
        Record(b"headers", b"\xff\n\0", (("twice", b"1"), ("twice", b"\0\xfe"), ("empty", b""), ("clé", b"v"))),
        Record(b"several blocks", noise(20_000) + b"compressible " * 10_000),
        *(Record(noise(8), noise(size)) for size in range(0, 300, 7)),
    ]
    if null_headers:
        records.append(Record(b"null header", b"v", (("null", None),)))
    return [(partition, record) for record in records for partition in PARTITIONS]


def by_partition(records):
    return [[record for index, record in records if index == partition] for partition in PARTITIONS]


@pytest.mark.parametrize("driver", DRIVERS.values(), ids=DRIVERS)
def test_client_produces_with_each_codec_and_consumes_in_a_group(driver, broker, client, name):
    topic = client.create_topic(name, len(PARTITIONS))
    client.wait_for_coordinator(name)
    records = awkward_records(driver.sends_null_headers)
    expected = by_partition(records * len(driver.codecs))

    driver.produce(broker.bootstrap, name, records, driver.codecs)
    stored = [client.read_batches(topic, partition) for partition in PARTITIONS]
    assert [[record for each in batches for record in each.records] for batches in stored] == expected
    assert {each.codec for batches in stored for each in batches} == set(driver.codecs)

    assert by_partition(driver.consume(broker.bootstrap, name, name, sum(map(len, expected)))) == expected
    assert [client.committed(name, topic, p).committed_offset for p in PARTITIONS] == list(map(len, expected))

    client.append(topic, batch(b"after the commit"), partition=1)
    assert driver.consume(broker.bootstrap, name, name, 1) == [(1, Record(None, b"after the commit"))]


@pytest.mark.parametrize("codec", CODECS)
def test_kcat_produces_and_consumes_in_a_group(codec, broker, client, topic, name):
    pairs = [(b"key", b"value"), (None, b"no key"), (b"no value", None), (b"\x01\xff", bytes(range(256)) * 400)]
    headers = (("origin", b"kcat"), ("null", None))
    piped = b"".join((key or b"") + b"<key>" + (value or b"") + b"<end>" for key, value in pairs)
    options = ["-K", "<key>", "-D", "<end>", "-Z", "-H", "origin=kcat", "-H", "null"]
    kcat(broker, "-P", "-t", topic.name, "-z", codec, *options, stdin=piped)

    stored = client.read_batches(topic)
    assert [record for each in stored for record in each.records] == [Record(*pair, headers) for pair in pairs]
    assert stored[-1].codec == codec

    def shown(data):
        return b"-1:" if data is None else b"%d:%s" % (len(data), data)

    printed = kcat_in_group(broker, name, topic.name, "-c", len(pairs), "-f", "%K:%k %S:%s %h;")
    assert printed == b"".join(b"%s %s origin=kcat,null=NULL;" % (shown(key), shown(value)) for key, value in pairs)
    assert client.committed(name, topic).committed_offset == len(pairs)


# franz-go does not ask for creation. KafkaJS gives up on the "unknown topic" that Kafka answers while it creates one.
@pytest.mark.parametrize(
    "driver",
    ["java", "confluent-kafka", "kafka-python", "sarama", pytest.param("kafkajs", marks=pytest.mark.millrace_only)],
)
def test_first_record_creates_its_topic(driver, broker, name):
    DRIVERS[driver].produce(broker.bootstrap, name, [(0, Record(b"k", b"first"))], ["none"])
    assert kcat(broker, "-C", "-t", name, "-c", 1) == b"first\n"
