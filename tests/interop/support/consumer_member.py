"""A member of the consumer protocol that sends each heartbeat only when told to. kafka-python lacks its codecs."""

import io
import struct
import uuid
from typing import Any, NamedTuple

from harness import wait_until
from support.wire import Error, framed

HEARTBEAT, DESCRIBE = 68, 69
JOIN, LEAVE, AWAY = 0, -1, -2


def varint(number):
    return bytes([number]) if number < 0x80 else bytes([number & 0x7F | 0x80]) + varint(number >> 7)


def string(text):
    return b"\0" if text is None else varint(len(text.encode()) + 1) + text.encode()


def array(items, encode):
    return b"\0" if items is None else varint(len(items) + 1) + b"".join(map(encode, items))


def int32(number):
    return struct.pack(">i", number)


class Reader(io.BytesIO):
    def number(self, code):
        return struct.unpack(f">{code}", self.read(struct.calcsize(code)))[0]

    def varint(self):
        byte = self.number("B")
        return byte if byte < 0x80 else byte & 0x7F | self.varint() << 7

    def string(self):
        size = self.varint()
        return self.read(size - 1).decode() if size else None

    def array(self, element):
        return [element() for _ in range(self.varint() - 1)]

    def ended(self, value):
        assert self.varint() == 0, "a tagged field"
        return value

    def assignment(self, named=False):
        """As a set of topic id and partition."""

        def topic():
            topic_id = uuid.UUID(bytes=self.read(16))
            if named:
                self.string()
            return self.ended({(topic_id, index) for index in self.array(lambda: self.number("i"))})

        return self.ended(set().union(*self.array(topic)))


def exchange(client, key, version, body):
    """Returns the answer, from after its throttle time."""
    client.socket.sendall(framed(struct.pack(">hhih", key, version, 0, 9) + b"wire-test\0" + body + b"\0"))
    return Reader(client.receive_frame()[9:])


def describe(client, group, version=1) -> dict[str, Any]:
    reader = exchange(client, DESCRIBE, version, array([group], string) + b"\0")

    def member():
        fields = {key: reader.string() for key in ("id", "instance", "rack")} | {"epoch": reader.number("i")}
        fields |= {"client": reader.string(), "host": reader.string(), "names": reader.array(reader.string)}
        fields |= {"regex": reader.string(), "held": reader.assignment(True), "target": reader.assignment(True)}
        return reader.ended(fields | {"type": reader.number("b") if version >= 1 else None})

    assert reader.varint() == 2
    fields = {"error": reader.number("h")} | {key: reader.string() for key in ("message", "id", "state")}
    fields |= {"epoch": reader.number("i"), "assignment_epoch": reader.number("i"), "assignor": reader.string()}
    return fields | {"members": {each["id"]: each for each in reader.array(member)}}


class Answer(NamedTuple):
    error: Error
    message: str | None
    member_id: str | None
    epoch: int
    interval_ms: int
    assignment: set[tuple[uuid.UUID, int]] | None


class ConsumerMember:
    """Takes up and gives up partitions as soon as it is told to, and reports that in its next `beat`."""

    def __init__(self, client, group, *topics, version=1, instance=None, **join_fields):
        client.wait_for_coordinator(group)
        self.client, self.group, self.version, self.instance = client, group, version, instance
        self.id = str(uuid.uuid4()) if version >= 1 else ""
        self.epoch = 0
        self.held = set()
        self.join_fields = {"names": [each.name for each in topics], "timeout_ms": 120_000, "owned": ()} | join_fields

    def send(self, epoch, *, owned=None, names=None, regex=None, assignor=None, timeout_ms=-1):
        """Exactly this heartbeat. The member learns nothing from the answer."""
        body = string(self.group) + string(self.id) + int32(epoch) + string(self.instance) + string(None)
        body += int32(timeout_ms) + array(names, string) + (string(regex) if self.version >= 1 else b"")
        body += string(assignor) + array(owned, lambda one: one[0].bytes + array([one[1]], int32) + b"\0")
        reader = exchange(self.client, HEARTBEAT, self.version, body)
        head = Error(reader.number("h")), reader.string(), reader.string(), reader.number("i"), reader.number("i")
        return Answer(*head, reader.assignment() if reader.number("b") > 0 else None)

    def adopt(self, answer):
        assert answer.error == Error.NONE, answer.message
        self.id, self.epoch = answer.member_id, answer.epoch
        self.held = self.held if answer.assignment is None else answer.assignment
        return self

    def try_join(self, **fields):
        return self.send(JOIN, **self.join_fields | fields)

    def join(self):
        return self.adopt(self.try_join())

    def beat(self, **fields):
        return self.adopt(self.send(self.epoch, owned=self.held, **fields))

    def wait_for(self, partitions):
        wait_until(lambda: self.beat().held == partitions, f"an assignment of {partitions}")

    def commit(self, topic, offset, partition=0, version=9, epoch=None):
        epoch = self.epoch if epoch is None else epoch
        return self.client.commit(self.group, topic, offset, partition, version, self.id, epoch)


def partitions_of(topic, count):
    return {(topic.id, index) for index in range(count)}


def settle(*members):
    """Has them beat until their group is stable, and checks on the way that no two hold one partition."""

    def stable():
        for member in members:
            member.beat()
            assert not any(member.held & other.held for other in members if other is not member)
        return describe(members[0].client, members[0].group)["state"] == "Stable"

    wait_until(stable, "a stable group")
