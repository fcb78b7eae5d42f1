"""Real clients behind one interface. A record here is a pair: its partition and a Record.

`produce` sends all the records once for each codec. `consume` reads `count` records in a group, commits and leaves.

Clients in other languages are programs under clients/, with these commands:

    produce BOOTSTRAP TOPIC CODEC...       records on stdin
    consume BOOTSTRAP TOPIC GROUP COUNT    records on stdout

A record is a line of words: partition, key, value, then the name and value of each header. Bytes are written as
`x` and hex digits, null as `-`.
"""

from pathlib import Path

import confluent_kafka

import kafka
from harness import DEPS, java_command, run
from support.batches import CODECS, Record

CLIENTS = Path(__file__).parents[1] / "clients"


def format_line(partition, record):
    fields = [record.key, record.value, *(part for name, data in record.headers for part in (name.encode(), data))]
    return " ".join([str(partition), *("-" if field is None else f"x{field.hex()}" for field in fields)]) + "\n"


def parse_line(line):
    partition, *words = line.split()
    key, value, *rest = (None if word == "-" else bytes.fromhex(word[1:]) for word in words)
    return int(partition), Record(key, value, tuple(zip(map(bytes.decode, rest[::2]), rest[1::2], strict=True)))


class Driver:
    codecs = CODECS
    sends_null_headers = True


class Program(Driver):
    def __init__(self, *command, codecs=CODECS, sends_null_headers=True):
        self.command = command
        self.codecs = codecs
        self.sends_null_headers = sends_null_headers

    def produce(self, bootstrap, topic, records, codecs):
        lines = "".join(format_line(*record) for record in records)
        run([*self.command, "produce", bootstrap, topic, *codecs], lines.encode())

    def consume(self, bootstrap, topic, group, count):
        output = run([*self.command, "consume", bootstrap, topic, group, str(count)], timeout=60)
        return [parse_line(line) for line in output.decode().splitlines()]


class ConfluentKafka(Driver):
    def produce(self, bootstrap, topic, records, codecs):
        for codec in codecs:
            producer = confluent_kafka.Producer({"bootstrap.servers": bootstrap, "compression.type": codec})
            errors = []
            for partition, (key, value, headers) in records:
                report = lambda error, _, errors=errors: errors.append(error)  # noqa: E731
                producer.produce(topic, value, key, partition, on_delivery=report, headers=list(headers))
            assert producer.flush(60) == 0
            assert errors == [None] * len(records)

    def consume(self, bootstrap, topic, group, count):
        config = {"bootstrap.servers": bootstrap, "group.id": group, "auto.offset.reset": "earliest"}
        consumer = confluent_kafka.Consumer(config)
        try:
            consumer.subscribe([topic])
            messages = consumer.consume(count, 60)
            assert [m.error() for m in messages] == [None] * count
            return [(m.partition(), Record(m.key(), m.value(), tuple(m.headers() or ()))) for m in messages]
        finally:
            consumer.close()


class KafkaPython(Driver):
    sends_null_headers = False

    def produce(self, bootstrap, topic, records, codecs):
        for codec in codecs:
            compression = None if codec == "none" else codec
            producer = kafka.KafkaProducer(bootstrap_servers=bootstrap, compression_type=compression)
            try:
                sent = [producer.send(topic, r.value, r.key, list(r.headers), index) for index, r in records]
                for result in sent:
                    result.get(60)
            finally:
                producer.close(10)

    def consume(self, bootstrap, topic, group, count):
        consumer = kafka.KafkaConsumer(
            topic, bootstrap_servers=bootstrap, group_id=group, auto_offset_reset="earliest", consumer_timeout_ms=60_000
        )
        try:
            messages = [next(consumer) for _ in range(count)]
            consumer.commit()
            return [(m.partition, Record(m.key, m.value, tuple(m.headers))) for m in messages]
        finally:
            consumer.close()


DRIVERS = {
    "java": Program(*java_command("JavaClient")),
    "confluent-kafka": ConfluentKafka(),
    "kafka-python": KafkaPython(),
    "franz-go": Program(DEPS / "bin" / "go-client", "franz-go"),
    "sarama": Program(DEPS / "bin" / "go-client", "sarama"),
    "kafkajs": Program(
        *("env", f"NODE_PATH={DEPS / 'node/node_modules'}", "node", CLIENTS / "node/client.js"),
        codecs=("none", "gzip"),
        sends_null_headers=False,
    ),
}


def kcat(broker, *args, stdin=b""):
    return run(["kcat", "-q", "-b", broker.bootstrap, *map(str, args)], stdin)


def kcat_in_group(broker, group, topic, *args):
    return kcat(broker, "-G", group, "-X", "auto.offset.reset=earliest", *args, topic)
