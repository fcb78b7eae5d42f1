"""How one large group, and many idle ones, cost more as they grow."""

import asyncio
import socket
import struct
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial

from bench import admin, committed, machine, probe
from bench.contenders import Contender, discarded_afterwards
from bench.members import MEMBERS, Group
from bench.results import Figures
from bench.sizes import Sizes
from bench.sweep import write_everywhere
from bench.workloads import IDLE_GROUP_COUNTS, MEMBER_COUNTS, PARTITIONS_PER_MEMBER
from harness import Broker, wait_until

TOPIC = "groups"
OFFSET_COMMIT = 8
PATIENCE_SECONDS = 120
# Enough to reach every partition of __consumer_offsets.
FIRST_GROUPS = [f"first-{number}" for number in range(300)]


def _commit_once(broker: Broker, groups: Sequence[str]) -> None:
    """Each group commits its position in the list as its offset."""
    one_partition = struct.pack(">ih", 1, len(TOPIC)) + TOPIC.encode() + struct.pack(">ii", 1, 0)
    with socket.create_connection(("127.0.0.1", broker.port), PATIENCE_SECONDS) as connection:

        def accepted(group: str, offset: int) -> bool:
            no_member = struct.pack(">h", len(group)) + group.encode() + struct.pack(">ih", -1, 0)
            request = no_member + one_partition + struct.pack(">qh", offset, 0)
            return probe.call(connection, OFFSET_COMMIT, 5, request).endswith(b"\0\0")

        for offset, group in enumerate(groups):
            wait_until(partial(accepted, group, offset), f"a commit of {group}")


def _read_back(broker: Broker, groups: Sequence[str]) -> None:
    committed.require_offsets(broker.port, {group: (TOPIC, 0, offset) for offset, group in enumerate(groups)})


@contextmanager
def _ready_for_groups(contender: Contender, partitions: int) -> Iterator[Broker]:
    """A new broker, so that no memory freed by an earlier run hides the cost of this one."""
    with discarded_afterwards(contender.new_broker()) as broker:
        admin.create_topic([broker.start()], TOPIC, partitions)
        write_everywhere(broker, {TOPIC: partitions}, b"ready")
        committed.await_coordinator(broker.port)
        _commit_once(broker, FIRST_GROUPS)
        machine.settle()
        yield broker


async def _settle(broker: Broker, protocol: str, group: Group) -> Figures:
    memory = machine.resident_memory(broker.pid)
    members = [
        MEMBERS[protocol](group, number, await asyncio.open_connection("127.0.0.1", broker.port))
        for number in range(group.size)
    ]
    began, cpu = time.monotonic(), machine.process_cpu(broker.pid)
    async with asyncio.timeout(PATIENCE_SECONDS), asyncio.TaskGroup() as tasks:
        running = [tasks.create_task(member.run()) for member in members]
        await group.settled.wait()
        figures = {
            "settle": time.monotonic() - began,
            "CPU": machine.process_cpu(broker.pid) - cpu,
            "added memory": machine.resident_memory(broker.pid) - memory,
        }
        believed = dict(group.owned)
        describe = partial(admin.described_group, broker, group.name)
        if await asyncio.to_thread(wait_until, describe, f"{group.name} to be stable") != believed:
            raise RuntimeError(f"{broker.name} describes other assignments than the members of {group.name} hold")
        for task in running:
            task.cancel()
    for member in members:
        member.close()
    return figures


def _with_members(contender: Contender, protocol: str, size: int) -> Figures:
    partitions = size * PARTITIONS_PER_MEMBER
    with _ready_for_groups(contender, partitions) as broker:
        return asyncio.run(_settle(broker, protocol, Group(protocol, TOPIC, partitions, size)))


def _with_idle_groups(contender: Contender, idle_seconds: float, count: int) -> Figures:
    names = [f"idle-{number}" for number in range(count)]
    with _ready_for_groups(contender, 1) as broker:
        memory = machine.resident_memory(broker.pid)
        _commit_once(broker, names)
        figures = {"idle CPU": machine.idle_cores(broker.pid, idle_seconds)}
        figures["added memory"] = machine.resident_memory(broker.pid) - memory
        _read_back(broker, names)
        return figures


def large_group(protocol: str, contender: Contender, sizes: Sizes) -> Figures:
    return sizes.compared(partial(_with_members, contender, protocol), MEMBER_COUNTS)


def idle_groups(contender: Contender, sizes: Sizes) -> Figures:
    return sizes.compared(partial(_with_idle_groups, contender, sizes.seconds), IDLE_GROUP_COUNTS)
