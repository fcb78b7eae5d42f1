"""Applications that keep running while a cluster is disturbed, one on the Java client and one on librdkafka.

Each writes the numbers from 0 up to every partition of its own topic, with acks=-1 and idempotence, so that a record's
value must be its offset. A consumer in a group named after the topic reads them back and commits. Whatever either
client tells the application of, and any number out of place, is an error.
"""

import json
import subprocess
import threading
from typing import NamedTuple

import confluent_kafka

from harness import java_command

PARTITIONS = 6
PAUSE_MS = 5


class Report(NamedTuple):
    """The counts are by partition."""

    sent: list[int]
    acknowledged: list[int]
    consumed: list[int]
    errors: list[str]


class JavaApplication:
    def __init__(self, bootstrap, topic):
        self.topic = topic
        command = [
            *java_command("JavaApplication", log_level="ERROR"),
            bootstrap,
            topic,
            str(PARTITIONS),
            str(PAUSE_MS),
        ]
        self._process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)

    def _tell(self, command):
        print(command, file=self._process.stdin, flush=True)
        return Report(**json.loads(self._process.stdout.readline()))

    def report(self):
        return self._tell("report")

    def drain(self):
        """Ends the producing, and returns once every record has its answer."""
        return self._tell("drain")

    def finish(self):
        """Commits and leaves the group."""
        return Report(**json.loads(self._process.communicate(timeout=60)[0]))

    def close(self):
        self._process.kill()
        self._process.wait()


class LibrdkafkaApplication:
    def __init__(self, bootstrap, topic):
        self.topic = topic
        self._state = Report([0] * PARTITIONS, [0] * PARTITIONS, [0] * PARTITIONS, [])
        # By default it would wait up to 10 s before it tried a restarted broker again.
        self._config = {"bootstrap.servers": bootstrap, "reconnect.backoff.max.ms": 500, "log_level": 2}
        self._config["error_cb"] = self._on_event
        self._draining, self._closing = threading.Event(), threading.Event()
        self._producer, self._consumer = self._spawn(self._produce), self._spawn(self._consume)

    def _spawn(self, work):
        def run():
            try:
                work()
            except Exception as failure:
                self._fail(repr(failure))

        thread = threading.Thread(target=run, daemon=True)
        thread.start()
        return thread

    def _fail(self, error):
        if len(self._state.errors) < 10:
            self._state.errors.append(str(error))

    def _on_event(self, error):
        """The others only tell of connections that librdkafka will mend by itself."""
        if error.fatal():
            self._fail(error)

    def _on_delivery(self, error, message):
        if error:
            self._fail(error)
        # When it learns from a later batch that an earlier one was stored, librdkafka has no offset to give.
        elif message.offset() not in (None, int(message.value())):
            self._fail(f"record {message.value()} was acknowledged at offset {message.offset()}")
        else:
            self._state.acknowledged[message.partition()] += 1

    def _produce(self):
        producer = confluent_kafka.Producer(self._config | {"acks": -1, "enable.idempotence": True})
        while not self._draining.wait(PAUSE_MS / 1000):
            for partition, number in enumerate(self._state.sent):
                producer.produce(self.topic, str(number), partition=partition, on_delivery=self._on_delivery)
                self._state.sent[partition] += 1
            producer.poll(0)
        while producer.flush(0.1) and not self._closing.is_set():
            pass

    def _consume(self):
        group = {"group.id": self.topic, "auto.offset.reset": "earliest", "check.crcs": True}
        consumer = confluent_kafka.Consumer(self._config | group)
        consumer.subscribe([self.topic])
        while not self._closing.is_set():
            for message in consumer.consume(10_000, 0.1):
                if message.error():
                    self._fail(message.error())
                    continue
                due = self._state.consumed[message.partition()]
                self._state.consumed[message.partition()] += 1
                if int(message.value()) != due:
                    self._fail(f"record {due} of partition {message.partition()} was due, not {message.value()}")
        consumer.close()

    def report(self):
        return Report(*map(list, self._state))

    def drain(self):
        self._draining.set()
        self._producer.join()
        return self.report()

    def finish(self):
        self._closing.set()
        self._consumer.join()
        return self.report()

    def close(self):
        self._draining.set()
        self._closing.set()
        self._producer.join(10)
        self._consumer.join(10)


APPLICATIONS = {"java": JavaApplication, "librdkafka": LibrdkafkaApplication}
