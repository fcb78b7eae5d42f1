"""Groups of real consumers whose members come and go on command.

`report` lists the present members, oldest first: the partitions that each holds and the values that it has received.
"""

import json
import subprocess
from typing import ClassVar

import confluent_kafka

from harness import java_command


class LibrdkafkaGroup:
    """Its members are polled by `report`."""

    def __init__(self, bootstrap, topic, group, assignor):
        self._topic = topic
        self._members = []
        self._config = {
            "bootstrap.servers": bootstrap,
            "group.id": group,
            "partition.assignment.strategy": assignor,
            "auto.offset.reset": "earliest",
            "heartbeat.interval.ms": 100,
            "fetch.wait.max.ms": 100,
        }

    def join(self):
        consumer = confluent_kafka.Consumer(self._config)
        consumer.subscribe([self._topic])
        self._members.append((consumer, []))

    def leave(self):
        self._members.pop(0)[0].close()

    def report(self):
        for consumer, received in self._members:
            while (message := consumer.poll(0)) is not None:
                assert message.error() is None
                received.append(message.value().decode())
        return [{"held": [p.partition for p in c.assignment()], "received": list(got)} for c, got in self._members]

    def close(self):
        while self._members:
            self.leave()


class JavaGroup:
    ASSIGNORS: ClassVar = {"range": "RangeAssignor", "roundrobin": "RoundRobinAssignor"}

    def __init__(self, bootstrap, topic, group, assignor):
        assignor = f"org.apache.kafka.clients.consumer.{self.ASSIGNORS[assignor]}"
        command = [*java_command("JavaGroup"), bootstrap, topic, group, assignor]
        self._process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)

    def _tell(self, command):
        print(command, file=self._process.stdin, flush=True)
        return json.loads(self._process.stdout.readline())

    def join(self):
        self._tell("join")

    def leave(self):
        self._tell("leave")

    def report(self):
        return self._tell("report")

    def close(self):
        try:
            self._process.communicate(timeout=60)
        finally:
            self._process.kill()
        assert self._process.wait() == 0
