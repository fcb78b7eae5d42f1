"""The applications, one to a process: `python -m faults.clients NAME LIFE SEED ROUND FOLDER ADDRESS...`.

LIFE counts the processes of that name in the round. SIGTERM ends one in good order.
"""

import contextlib
import itertools
import os
import random
import signal
import sys
import time
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

from confluent_kafka import OFFSET_BEGINNING, Consumer, KafkaError, KafkaException, Message, Producer, TopicPartition

from faults.history import Ack, Committed, Committing, Failed, Moved, Poll, Recorder, Seek, Send
from faults.plan import PROCESSORS
from faults.topics import GROUPS, KEYS, KINDS, is_compacted, label, partitions_of
from faults.wire import Door

# REQUEST_TIMED_OUT and NOT_ENOUGH_REPLICAS_AFTER_APPEND: any other error promises that nothing was stored.
PERHAPS_STORED = (7, 20)
# Short, so that clients meet the cluster during a fault and do not sleep through it.
NETWORK = {
    "socket.timeout.ms": 4000,
    "socket.connection.setup.timeout.ms": 2000,
    "reconnect.backoff.max.ms": 500,
    "retry.backoff.max.ms": 500,
    "topic.metadata.refresh.interval.ms": 2000,
    "enable.metrics.push": False,
}
# send_offsets_to_transaction can overrun its timeout until one of the producer's connections opens or closes.
TRANSACTIONAL = {"transaction.timeout.ms": 10_000, "connections.max.idle.ms": 5000}


def _sockets() -> set[str]:
    found = set()
    for descriptor in Path("/proc/self/fd").iterdir():
        with contextlib.suppress(OSError):
            found.add(os.readlink(descriptor))
    return {name for name in found if name.startswith("socket:")}


class Client:
    def __init__(self, name: str, life: int, seed: int, round_number: int, folder: Path, doors: Sequence[Door]) -> None:
        self.name = name
        self.round = round_number
        self.doors = doors
        self.choices = random.Random(f"{seed}/{round_number}/{name}/{life}")
        self.record = Recorder(folder / f"{name}.{life:03}.history")
        self.stopping = False
        self.unanswered: Counter[tuple[str, int]] = Counter()
        self._names = (f"{name}.{life}/{number}" for number in itertools.count())
        self._shared = NETWORK | {"bootstrap.servers": ",".join(f"{d.host}:{d.port}" for d in doors), "client.id": name}

    def unique(self) -> str:
        return next(self._names)

    def note(self, text: object) -> None:
        print(f"{time.time():.3f} {text}", file=sys.stderr, flush=True)

    def producer(self, settings: dict[str, Any]) -> Producer:
        codec = self.choices.choice(["none", "gzip", "snappy", "lz4", "zstd"])
        own = {"enable.idempotence": True, "compression.type": codec, "linger.ms": 2, "request.timeout.ms": 2000}
        return Producer(self._shared | own | settings)

    def consumer(self, settings: dict[str, Any]) -> Consumer:
        own = {"group.id": self.name, "enable.auto.commit": False, "auto.offset.reset": "earliest", "check.crcs": True}
        return Consumer(self._shared | own | {"fetch.wait.max.ms": 200, "fetch.error.backoff.ms": 200} | settings)

    def reading(self, kinds: Sequence[str], settings: dict[str, Any]) -> Consumer:
        """A consumer of whole topics from their beginning, in no group."""
        consumer, partitions = self.consumer(settings), partitions_of(self.round, *kinds)
        for partition in partitions:
            self.record(Seek(self.name, label(*partition), 0))
        consumer.assign([TopicPartition(*partition, OFFSET_BEGINNING) for partition in partitions])
        return consumer

    def send(
        self,
        producer: Producer,
        to: tuple[str, int],
        session: str,
        transaction: str | None = None,
        source: str | None = None,
    ) -> None:
        topic, index = to
        write, partition = self.unique(), label(topic, index)
        key = f"key-{self.choices.randrange(KEYS)}" if is_compacted(partition) else None
        tombstone = key is not None and self.choices.random() < 0.2
        value = None if tombstone else self.choices.randbytes(self.choices.choice([10, 100, 1000]))

        def delivered(error: KafkaError | None, message: Message) -> None:
            self.unanswered[to] -= 1
            offset = message.offset()
            if error:
                self.record(Failed(write, error.name(), definite=False))  # An earlier attempt may have landed.
            else:
                self.record(Ack(write, offset if offset is not None and offset >= 0 else None))

        self.record(Send(write, self.name, partition, time.monotonic(), key, tombstone, session, transaction, source))
        self.unanswered[to] += 1
        producer.produce(topic, value, key, index, on_delivery=delivered, headers=[("write", write.encode())])

    def poll(
        self, consumer: Consumer, wait: float, transaction: str | None = None, read_committed: bool = True
    ) -> Iterator[tuple[Message, str]]:
        """Gives what has arrived, with the name of each write."""
        for _ in range(200):
            if (message := consumer.poll(wait)) is None:
                return
            wait = 0
            if error := message.error():
                # After NOT_COORDINATOR for a new assignment's offsets, librdkafka never fetches it (its issue 5586).
                if error.fatal() or self.name in PROCESSORS:
                    raise KafkaException(error)
                self.note(error)
                continue
            header, offset = dict(message.headers() or ()).get("write"), message.offset()
            assert offset is not None
            write = header.decode() if isinstance(header, bytes) else "?"
            partition = label(message.topic(), message.partition())
            self.record(Poll(self.name, partition, offset, write, time.monotonic(), read_committed, transaction))
            yield message, write


class Transactor:
    """A transactional producer that is replaced whenever it may have left a request on its way.

    librdkafka speaks the older transaction protocol, in which a late request counts as part of the next transaction.
    A new producer has a new epoch, and so keeps the campaign to what is promised.
    """

    def __init__(self, client: Client) -> None:
        self.client = client
        self._producer: Producer | None = None
        self._session = ""

    def _retried(self, step: Callable[[float], object]) -> None:
        while True:
            try:
                step(10)
                return
            except KafkaException as failure:
                if not failure.args[0].retriable():
                    raise

    def ready(self) -> Producer:
        """Settles what an earlier producer left open."""
        while self._producer is None:
            producer = self.client.producer({"transactional.id": self.client.name} | TRANSACTIONAL)
            try:
                self._retried(producer.init_transactions)
                self._producer, self._session = producer, self.client.unique()
            except KafkaException as failure:
                self.client.note(failure)
        return self._producer

    def send(self, kind: str, transaction: str, source: str | None = None) -> None:
        to = self.client.choices.choice(partitions_of(self.client.round, kind))
        self.client.send(self.ready(), to, self._session, transaction, source)

    def run(self, work: Callable[[Producer, str], None]) -> bool | None:
        """Returns whether the transaction committed, or None if that is unknown. One in eight aborts by choice."""
        producer, name = self.ready(), self.client.unique()
        outcome: bool | None = False
        sockets, began = _sockets(), time.monotonic()
        try:
            producer.begin_transaction()
            work(producer, name)
            producer.flush(10)
            if self.client.choices.random() < 1 / 8:
                self._retried(producer.abort_transaction)
            else:
                outcome = None
                self.client.record(Committing(name, time.monotonic()))
                self._retried(producer.commit_transaction)
                self.client.record(Committed(name))
                outcome = True
            # A request is given up only with its connection. In a long transaction one may have come and gone.
            if sockets <= _sockets() and time.monotonic() - began < 2:
                return outcome
        except KafkaException as failure:
            self.client.note(f"{name}: {failure}")
        except SystemError as failure:
            # confluent-kafka goes on calling delivery callbacks with a fatal error pending, which Python then wraps.
            if not isinstance(failure.__cause__, KafkaException):
                raise
            self.client.note(f"{name}: {failure.__cause__}")
        self._producer = None
        return outcome


def write(client: Client) -> None:
    """An idempotent producer that never gives up, so a fatal error is the broker's fault and ends the process.

    It has one record at a time on its way to each partition. When a batch is refused and the one behind it is therefore
    out of order, librdkafka takes a new epoch, in which its retries are stored twice by any broker (its issue 4953).
    """
    producer, session = client.producer({"message.timeout.ms": 0}), client.unique()
    partitions = partitions_of(client.round, "input", "recent", "table")
    while not client.stopping:
        for partition in client.choices.sample(partitions, client.choices.randint(1, 6)):
            if not client.unanswered[partition]:
                client.send(producer, partition, session)
        time.sleep(client.choices.uniform(0, 0.15))
        producer.poll(0)
    producer.flush(10)


def trade(client: Client) -> None:
    """Transactions over several topics. Each writes the ledger and then reads it, which could close a cycle."""
    transactor, consumer = Transactor(client), client.reading(["ledger"], {})

    def work(producer: Producer, transaction: str) -> None:
        for kind in ["ledger", *client.choices.choices(["ledger", "recent", "table"], k=client.choices.randint(1, 4))]:
            transactor.send(kind, transaction)
        producer.flush(10)
        time.sleep(client.choices.uniform(0, 0.3))
        list(client.poll(consumer, 0, transaction))

    while not client.stopping:
        transactor.run(work)


class Processor:
    """One membership of a group that copies `input` to its own topic, exactly once."""

    def __init__(self, client: Client, transactor: Transactor) -> None:
        self.client, self.transactor = client, transactor
        self.group = client.name.split("-")[0]
        classic = {"session.timeout.ms": 4000, "heartbeat.interval.ms": 500} if self.group == "classic" else {}
        # librdkafka resets a partition whose offset is unstable if the assignment changes while it asks for it.
        own = {"group.id": self.group, "group.protocol": self.group, "auto.offset.reset": "error"}
        self.consumer = client.consumer(own | classic)
        self.batch: list[tuple[Message, str]] = []
        self.consumer.subscribe([partitions_of(client.round, "input")[0][0]], self._assigned, self._revoked)

    def _assigned(self, _: Consumer, partitions: list[TopicPartition]) -> None:
        for given in partitions:
            self.client.record(Seek(self.client.name, label(given.topic, given.partition), None))

    def _revoked(self, _: Consumer, partitions: list[TopicPartition]) -> None:
        gone = {taken.partition for taken in partitions}
        self.batch[:] = [(message, write) for message, write in self.batch if message.partition() not in gone]

    def _offsets(self, pick: Callable[[list[int]], int]) -> list[TopicPartition]:
        polled: dict[tuple[str, int], list[int]] = {}
        for message, _ in self.batch:
            polled.setdefault((message.topic() or "", message.partition() or 0), []).append(message.offset() or 0)
        return [TopicPartition(topic, index, pick(offsets)) for (topic, index), offsets in polled.items()]

    def step(self) -> bool:
        """Returns False if only the group knows where this member is."""
        # Taken first: a member that is expelled forgets its id, and a commit without one is never fenced.
        member = self.consumer.memberid()
        membership = self.consumer.consumer_group_metadata()
        self.batch.clear()
        for polled in self.client.poll(self.consumer, 0.2):
            self.batch.append(polled)
        if not self.batch:
            return True

        def work(producer: Producer, transaction: str) -> None:
            for _, source in self.batch:
                self.transactor.send(self.group, transaction, source)
            producer.send_offsets_to_transaction(self._offsets(lambda offsets: max(offsets) + 1), membership, 10)

        committed = self.transactor.run(work) if member else False
        if committed is False:
            for first in self._offsets(min):
                self.client.record(Seek(self.client.name, label(first.topic, first.partition), first.offset))
                self.consumer.seek(first)
        return committed is not None


def process(client: Client) -> None:
    transactor = Transactor(client)
    while not client.stopping:
        transactor.ready()
        processor = Processor(client, transactor)
        try:
            while not client.stopping and processor.step():
                time.sleep(client.choices.uniform(0, 0.3))
        except KafkaException as failure:
            client.note(failure)
        processor.consumer.close()


def read(client: Client) -> None:
    """The committed reader is in a broker's rack, and so reads from followers too."""
    committed = client.name == "committed-reader"
    rack = f"rack-{client.choices.choice(client.doors).broker}"
    settings = {"client.rack": rack} if committed else {"isolation.level": "read_uncommitted"}
    consumer = client.reading(list(KINDS), settings)
    while not client.stopping:
        list(client.poll(consumer, 0.2, read_committed=committed))
        time.sleep(0.05)


def _require_offsets(client: Client) -> None:
    """A member that is told of no offset only joins afresh, so this is what shows that a coordinator lacked one."""
    door, group = client.choices.choice(client.doors), client.choices.choice(GROUPS)
    with contextlib.suppress(OSError):
        coordinator = door.coordinator(group)
        door = next(each for each in client.doors if each.broker == coordinator)
        for partition in partitions_of(client.round, "input"):
            if door.committed(group, *partition, stable=False) < 0:
                sys.exit(f"broker {door.broker} has no offset of the group {group} in {label(*partition)}")


def probe(client: Client) -> None:
    """Sends each write once, mostly to the leader that some broker names, and so knows what each error was for."""
    while not client.stopping:
        with contextlib.suppress(OSError, KeyError):
            topics = client.choices.choice(client.doors).view().topics
            for topic, index in partitions_of(client.round, "input", "ledger"):
                leaders = [door for door in client.doors if door.broker == topics[topic][index].leader]
                door = client.choices.choice(leaders if leaders and client.choices.random() < 0.9 else client.doors)
                write = client.unique()
                client.record(Send(write, client.name, label(topic, index), time.monotonic()))
                with contextlib.suppress(OSError):
                    code, offset = door.produce(topic, index, write)
                    failure = Failed(write, f"error {code}", code not in PERHAPS_STORED, offset)
                    client.record(failure if code else Ack(write, offset))
                time.sleep(0.1)
        _require_offsets(client)
        time.sleep(0.1)


def move(client: Client) -> None:
    """Gives a partition, of the internal topics too, three replicas at random. That may replace a move under way."""
    while not client.stopping:
        with contextlib.suppress(OSError):
            door = client.choices.choice(client.doors)
            topics = door.view().topics
            if partitions := [(topic, index) for topic in sorted(topics) for index in range(len(topics[topic]))]:
                partition = client.choices.choice(partitions)
                replicas, asked = client.choices.sample([door.broker for door in client.doors], 3), time.monotonic()
                door.reassign(*partition, replicas)
                client.record(Moved(label(*partition), replicas, asked))
        time.sleep(client.choices.uniform(0.2, 1.5))


ROLES = {"writer": write, "trader": trade, "committed": read, "uncommitted": read, "prober": probe, "mover": move}
ROLES |= dict.fromkeys(GROUPS, process)


def main() -> None:
    name, life, seed, round_number, folder, *addresses = sys.argv[1:]
    places = [address.split(":") for address in addresses]
    doors = [Door(number, host, int(port), timeout=2) for number, (host, port) in enumerate(places, start=1)]
    client = Client(name, int(life), int(seed), int(round_number), Path(folder), doors)
    signal.signal(signal.SIGTERM, lambda *_: setattr(client, "stopping", True))
    ROLES[name.split("-")[0]](client)


if __name__ == "__main__":
    main()
