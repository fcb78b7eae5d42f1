"""Members of a group that do nothing but keep their place in it, each on a raw connection of its own."""

import asyncio
import struct
from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from typing import Any

from kafka.protocol.consumer import (
    HeartbeatRequest,
    HeartbeatResponse,
    JoinGroupRequest,
    JoinGroupResponse,
    SyncGroupRequest,
    SyncGroupResponse,
)

from harness.cluster_view import framed

# Sooner than real clients, whose wait would be nearly all of the time to settle.
HEARTBEAT_SECONDS = 0.5
TIMEOUT_MS = 60_000
REBALANCE_IN_PROGRESS, MEMBER_ID_REQUIRED = 27, 79
CONSUMER_GROUP_HEARTBEAT = 68


@dataclass
class Group:
    """What the members believe. A member reports as soon as it takes partitions or gives them up."""

    name: str
    topic: str
    partitions: int
    size: int
    owned: dict[str, set[int]] = field(default_factory=dict)
    settled: asyncio.Event = field(default_factory=asyncio.Event)
    _epochs: dict[str, int] = field(default_factory=dict)
    _taken: set[int] = field(default_factory=set)

    def report(self, member: str, epoch: int, partitions: set[int]) -> None:
        self._taken -= self.owned.get(member, set())
        if twice := self._taken & partitions:
            raise RuntimeError(f"partition {min(twice)} was given to {member} while another member owned it")
        self._taken |= partitions
        self.owned[member], self._epochs[member] = partitions, epoch
        complete = len(self._taken) == self.partitions and len(self.owned) == self.size
        if complete and all(self.owned.values()) and len(set(self._epochs.values())) == 1:
            self.settled.set()


class Member(ABC):
    def __init__(self, group: Group, number: int, streams: tuple[asyncio.StreamReader, asyncio.StreamWriter]) -> None:
        self._group = group
        self._number = number
        self._reader, self._writer = streams

    @abstractmethod
    async def run(self) -> None:
        """Until it is cancelled."""

    def close(self) -> None:
        self._writer.transport.abort()

    async def _exchange(self, request: bytes) -> bytes:
        self._writer.write(request)
        return await self._reader.readexactly(int.from_bytes(await self._reader.readexactly(4)))


class ClassicMember(Member):
    """Rebalances eagerly. As the leader, it deals the partitions out in turn."""

    async def run(self) -> None:
        name, group, member = self._group.name, self._group, ""
        one_topic = struct.pack(">hih", 0, 1, len(group.topic)) + group.topic.encode()
        no_user_data = struct.pack(">i", -1)
        protocol = JoinGroupRequest.JoinGroupRequestProtocol(name="roundrobin", metadata=one_topic + no_user_data)
        timeouts = {"session_timeout_ms": TIMEOUT_MS, "rebalance_timeout_ms": TIMEOUT_MS}

        def share(turn: int, members: int) -> bytes:
            dealt = range(turn, group.partitions, members)
            return one_topic + struct.pack(f">i{len(dealt)}i", len(dealt), *dealt) + no_user_data

        while True:
            join = JoinGroupRequest(
                group_id=name, member_id=member, protocol_type="consumer", protocols=[protocol], **timeouts
            )
            joined = await self._call(join, JoinGroupResponse, 5)
            member = joined.member_id or member
            if joined.error_code:
                continue
            place = {"group_id": name, "generation_id": joined.generation_id, "member_id": member}
            shares = [
                SyncGroupRequest.SyncGroupRequestAssignment(
                    member_id=other.member_id, assignment=share(turn, len(joined.members))
                )
                for turn, other in enumerate(joined.members)
            ]
            synced = await self._call(SyncGroupRequest(**place, assignments=shares), SyncGroupResponse, 3)
            if synced.error_code:
                continue
            listed = bytes(synced.assignment)[len(one_topic) + 4 : -len(no_user_data)]
            group.report(member, joined.generation_id, {index for (index,) in struct.iter_unpack(">i", listed)})
            while True:
                await asyncio.sleep(HEARTBEAT_SECONDS)
                if (await self._call(HeartbeatRequest(**place), HeartbeatResponse, 3)).error_code:
                    break
            group.report(member, joined.generation_id, set())

    async def _call(self, request: Any, response_class: Any, version: int) -> Any:
        reply = response_class.decode(await self._exchange(framed(request, version)), version=version, header=True)
        if reply.error_code not in (0, REBALANCE_IN_PROGRESS, MEMBER_ID_REQUIRED):
            raise RuntimeError(f"member {self._number} got error {reply.error_code} for {request.name}")
        return reply


def _count(elements: int) -> bytes:
    """The varint before a compact string or list."""
    value, encoded = elements + 1, b""
    while value >= 0x80:
        value, encoded = value >> 7, encoded + bytes([value & 0x7F | 0x80])
    return encoded + bytes([value])


def _text(text: str) -> bytes:
    return _count(len(text)) + text.encode()


def _take_count(data: bytes) -> tuple[int, bytes]:
    """Returns the count, which is -1 for null, and what follows it."""
    size = next(index for index, byte in enumerate(data, 1) if byte < 0x80)
    return sum((byte & 0x7F) << (7 * index) for index, byte in enumerate(data[:size])) - 1, data[size:]


def _take_text(data: bytes) -> tuple[str, bytes]:
    length, rest = _take_count(data)
    return rest[: max(0, length)].decode(), rest[max(0, length) :]


class ConsumerMember(Member):
    """Speaks ConsumerGroupHeartbeat, version 1, which kafka-python lacks. The broker chooses the assignor."""

    NULL = NO_TAGS = b"\0"

    async def run(self) -> None:
        group, member, epoch = self._group, f"member-{self._number:015}", 0
        owned: set[int] = set()
        # The rebalance timeout, the topics, no pattern or assignor, and the partitions owned.
        news = struct.pack(">i", TIMEOUT_MS) + _count(1) + _text(group.topic) + 2 * self.NULL + _count(0)
        unchanged = struct.pack(">i", -1) + 3 * self.NULL
        while True:
            known_epoch = epoch
            epoch, assignment = await self._heartbeat(member, epoch, news)
            assigned = owned if assignment is None else self._partitions_in(assignment)
            changed, owned = assigned != owned, assigned
            if changed or epoch != known_epoch:
                group.report(member, epoch, owned)
            # Like a real client, it acknowledges a new assignment at once, and otherwise sends only what changed.
            news = unchanged + (assignment if changed and assignment else self.NULL)
            if not changed:
                await asyncio.sleep(HEARTBEAT_SECONDS)

    async def _heartbeat(self, member: str, epoch: int, news: bytes) -> tuple[int, bytes | None]:
        """Returns the member's epoch and, if the reply has one, its list of topics and their partitions."""
        request = struct.pack(">hhih5s", CONSUMER_GROUP_HEARTBEAT, 1, 0, 5, b"bench") + self.NO_TAGS
        request += _text(self._group.name) + _text(member) + struct.pack(">i", epoch) + 2 * self.NULL
        request += news + self.NO_TAGS
        reply = await self._exchange(struct.pack(">i", len(request)) + request)
        (error,) = struct.unpack_from(">9xh", reply)
        message, rest = _take_text(reply[11:])
        if error:
            raise RuntimeError(f"{member} got error {error} for a heartbeat: {message}")
        _, rest = _take_text(rest)
        epoch, _, present = struct.unpack_from(">iib", rest)
        return epoch, rest[9:-2] if present > 0 else None

    @staticmethod
    def _partitions_in(assignment: bytes) -> set[int]:
        topics, rest = _take_count(assignment)
        if topics == 0:
            return set()
        count, rest = _take_count(rest[16:])  # After the topic's id.
        return set(struct.unpack_from(f">{count}i", rest))


MEMBERS: dict[str, type[Member]] = {"classic": ClassicMember, "consumer": ConsumerMember}
