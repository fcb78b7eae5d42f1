"""Groups of real consumers whose members come and go on command.

`report` lists the present members, oldest first: the partitions that each holds, how many it has given up, and the
values that it has received. An assignor named `server:NAME` is the broker's, and means the consumer protocol.
"""

import json
import subprocess

import confluent_kafka

from harness import java_command


class LibrdkafkaGroup:
    """Its members are polled by `report`."""

    def __init__(self, bootstrap, topic, group, assignor):
        self._topic = topic
        self._assignor = assignor
        self._members = []
        self._config = {
            "bootstrap.servers": bootstrap,
            "group.id": group,
            "auto.offset.reset": "earliest",
            "fetch.wait.max.ms": 100,
        }

    def join(self, assignor=None):
        side, _, assignor = (assignor or self._assignor).rpartition(":")
        classic = {"partition.assignment.strategy": assignor, "heartbeat.interval.ms": 100}
        protocol = {"group.protocol": "consumer", "group.remote.assignor": assignor} if side else classic
        consumer = confluent_kafka.Consumer(self._config | protocol)
        state = {"held": set(), "received": [], "revoked": 0}

        def on_assign(_, partitions):
            given = {each.partition for each in partitions}
            assert not any(given & other["held"] for _, other in self._members), "a partition has two owners"
            state["held"] |= given

        def on_revoke(_, partitions):
            state["held"] -= {each.partition for each in partitions}
            state["revoked"] += len(partitions)

        consumer.subscribe([self._topic], on_assign=on_assign, on_revoke=on_revoke)
        self._members.append((consumer, state))

    def leave(self):
        self._members.pop(0)[0].close()

    def report(self):
        for consumer, state in self._members:
            while (message := consumer.poll(0)) is not None:
                assert message.error() is None
                state["received"].append(message.value().decode())
        return [each | {"held": sorted(each["held"]), "received": list(each["received"])} for _, each in self._members]

    def close(self):
        while self._members:
            self.leave()


class JavaGroup:
    def __init__(self, bootstrap, topic, group, assignor):
        self._assignor = assignor
        command = [*java_command("JavaGroup"), bootstrap, topic, group]
        self._process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)

    def _tell(self, command):
        print(command, file=self._process.stdin, flush=True)
        return json.loads(self._process.stdout.readline())

    def join(self, assignor=None):
        self._tell(f"join {assignor or self._assignor}")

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
