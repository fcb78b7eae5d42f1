"""Gets one record acknowledged as early as possible. A real client's back-off would hide a fast start."""

import socket
import struct
import time
from collections.abc import Callable

from crc32c import crc32c

TOPIC = b"footprint"
VALUE = b"the first record"
PRODUCE, METADATA = 0, 3
TIMEOUT_SECONDS = 120


def _receive(connection: socket.socket, count: int) -> bytes:
    data = b""
    while len(data) < count:
        if not (more := connection.recv(count - len(data))):
            raise ConnectionResetError("the broker closed the connection")
        data += more
    return data


def call(connection: socket.socket, key: int, version: int, body: bytes) -> bytes:
    request = struct.pack(">hhih", key, version, 0, -1) + body
    connection.sendall(struct.pack(">i", len(request)) + request)
    (length,) = struct.unpack(">i", _receive(connection, 4))
    return _receive(connection, length)[4:]


def one_record_batch(value: bytes = VALUE) -> bytes:
    """The value must be shorter than 58 bytes."""
    # No attributes or deltas, a null key, the value and no headers. Lengths are zigzag varints, here of one byte.
    record = bytes([0, 0, 0, 1, 2 * len(value)]) + value + b"\0"
    now = time.time_ns() // 1_000_000
    covered = struct.pack(">hiqqqhiiB", 0, 0, now, now, -1, -1, -1, 1, 2 * len(record)) + record
    return struct.pack(">qiibI", 0, 9 + len(covered), -1, 2, crc32c(covered)) + covered


def _kafka_acknowledges(connection: socket.socket) -> bool:
    one_topic = struct.pack(">ih", 1, len(TOPIC)) + TOPIC
    call(connection, METADATA, 4, one_topic + b"\1")  # The flag has the topic created.
    batch = one_record_batch()
    one_partition = struct.pack(">iii", 1, 0, len(batch)) + batch
    reply = call(connection, PRODUCE, 3, struct.pack(">hhi", -1, 1, 30_000) + one_topic + one_partition)
    _, _, error, offset = struct.unpack_from(">iihq", reply, len(one_topic))
    return bool(error == 0 and offset == 0)


def _floor_acknowledges(connection: socket.socket) -> bool:
    """See Request and Reply in programs/floor_wire.h."""
    batch, token = one_record_batch(), 1
    connection.sendall(struct.pack("=IIIIqq32x", 0, 0, len(batch), crc32c(batch), 0, token) + batch)
    return struct.unpack("=q48x", _receive(connection, 56)) == (token,)


ATTEMPTS = {"kafka": _kafka_acknowledges, "floor": _floor_acknowledges}


def first_acknowledgement(protocol: str, port: int, alive: Callable[[], bool]) -> None:
    started = time.monotonic()

    def pause() -> None:
        waited = time.monotonic() - started
        if waited > TIMEOUT_SECONDS or not alive():
            raise RuntimeError("the broker never acknowledged a record")
        # At most 1% late, without taking the CPU from a broker that needs seconds.
        time.sleep(max(0.0002, waited / 100))

    while True:
        try:
            with socket.create_connection(("127.0.0.1", port), TIMEOUT_SECONDS) as connection:
                connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                while not ATTEMPTS[protocol](connection):
                    pause()
                return
        except ConnectionError:
            pause()
