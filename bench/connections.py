"""How cost grows with the number of connections, each of which writes a little and then stays open."""

import resource
import select
import socket
import struct
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial

from bench import admin, machine, probe
from bench.contenders import Contender, discarded_afterwards
from bench.results import Figures
from bench.sizes import Sizes
from bench.sweep import RESULT, read_partitions, write_everywhere
from bench.workloads import CONNECTION_COUNTS, REQUESTS_PER_CONNECTION

TOPIC, PARTITIONS = "connections", 6
READY = b"ready"
PATIENCE_SECONDS = 10


@contextmanager
def _descriptors_for(connections: int) -> Iterator[None]:
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    # The broker inherits the hard limit, and gives connections only a share of it: see docs/limits.md.
    if hard < (needed := min(2 * connections, (connections + 1024) * 8 // 5) + 100):
        raise RuntimeError(f"{connections:,} connections need ulimit -Hn {needed}, and it is {hard}")
    resource.setrlimit(resource.RLIMIT_NOFILE, (hard, hard))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_NOFILE, (soft, hard))


def _produce(connection: socket.socket, partition: int, value: bytes) -> int:
    """Returns the record's offset."""
    head = struct.pack(">ih", 1, len(TOPIC)) + TOPIC.encode() + struct.pack(">i", 1)
    batch = probe.one_record_batch(value)
    request = struct.pack(">hhi", -1, 1, 30_000) + head + struct.pack(">ii", partition, len(batch)) + batch
    _, error, offset, _ = RESULT.unpack_from(probe.call(connection, probe.PRODUCE, 3, request), len(head))
    if error:
        raise RuntimeError(f"a write to {TOPIC}-{partition} failed with error {error}")
    return int(offset)


def _require_open(connections: Sequence[socket.socket]) -> None:
    """A broker that had dropped some would look cheaper. No reply is due, so any event is a failure."""
    watched = select.poll()
    for connection in connections:
        watched.register(connection, select.POLLIN)
    if ended := watched.poll(0):
        raise RuntimeError(f"the broker ended {len(ended)} of {len(connections)} idle connections")


def _with_connections(contender: Contender, idle_seconds: float, count: int) -> Figures:
    # The broker goes first, so that TIME_WAIT holds its one port and not thousands that the next run needs.
    with ExitStack() as sockets, discarded_afterwards(contender.new_broker()) as broker:
        admin.create_topic([broker.start()], TOPIC, PARTITIONS)
        first = write_everywhere(broker, {TOPIC: PARTITIONS}, READY)[TOPIC]
        acknowledged = {partition: {offset: READY} for partition, offset in first.items()}
        machine.settle()
        memory, cpu = machine.resident_memory(broker.pid), machine.process_cpu(broker.pid)
        connections: list[socket.socket] = []
        # One request at a time: with more, the larger run would share wake-ups and writes, and hide its growth.
        for turn in range(REQUESTS_PER_CONNECTION):
            for number in range(count):
                if turn == 0:
                    opened = socket.create_connection(("127.0.0.1", broker.port), PATIENCE_SECONDS)
                    connections.append(sockets.enter_context(opened))
                partition, value = (number + turn) % PARTITIONS, b"%05d-%d" % (number, turn)
                acknowledged[partition][_produce(connections[number], partition, value)] = value
        figures = {"CPU": machine.process_cpu(broker.pid) - cpu}
        figures["idle CPU"] = machine.idle_cores(broker.pid, idle_seconds)
        figures["added memory"] = machine.resident_memory(broker.pid) - memory
        _require_open(connections)
        stored = read_partitions(broker.port, TOPIC, range(PARTITIONS))
        if stored != acknowledged or sum(map(len, stored.values())) != PARTITIONS + count * REQUESTS_PER_CONNECTION:
            raise RuntimeError(f"{broker.name} holds other records than it acknowledged to {count} connections")
        return figures


def measure(contender: Contender, sizes: Sizes) -> Figures:
    with _descriptors_for(sizes.scaled(max(CONNECTION_COUNTS))):
        return sizes.compared(partial(_with_connections, contender, sizes.seconds), CONNECTION_COUNTS)
