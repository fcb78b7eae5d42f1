"""Clients that misbehave, all on loopback, and a memory cap for the broker that they besiege."""

import contextlib
import os
import re
import selectors
import socket
import struct
from pathlib import Path

import pytest

from harness.paths import millrace_binary
from support.client import MIB, Client, produce_request
from support.wire import Error

CGROUPS = Path("/sys/fs/cgroup")


@contextlib.contextmanager
def memory_cap(size):
    """Yields a command prefix that runs a program in a new control group, or None if none can be made.

    The group is a child of this process's own, so every limit above it still holds.
    """
    groups = dict(line.split(":", 2)[1:] for line in Path("/proc/self/cgroup").read_text().splitlines())
    hierarchy, limit = ("memory", "memory.limit_in_bytes") if "memory" in groups else ("", "memory.max")
    folder = CGROUPS / hierarchy / groups.get(hierarchy, "").lstrip("/") / f"millrace-test-{os.getpid()}"
    with contextlib.ExitStack() as made:
        try:
            folder.mkdir()
            made.callback(folder.rmdir)
            with (folder / limit).open("r+") as file:
                file.write(str(size))
        except OSError:
            prefix = None
        else:
            prefix = ["sh", "-c", 'echo $$ > "$0" && exec "$@"', str(folder / "cgroup.procs")]
        yield prefix


def own_memory(broker):
    """What is resident now, less the program's files, in bytes."""
    return 1024 * int(re.search(r"RssAnon:\s*(\d+)", Path(f"/proc/{broker.pid}/status").read_text())[1])


def peak_memory(broker):
    """The most that has been resident, in bytes."""
    return 1024 * int(re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{broker.pid}/status").read_text())[1])


def skip_if_sanitized():
    if any(mark in millrace_binary().read_bytes() for mark in (b"__asan_init", b"__tsan_init")):
        pytest.skip("a sanitizer's own memory would be measured")


def is_open(peer):
    """For a socket that expects no reply."""
    peer.setblocking(False)
    try:
        peer.recv(1)
    except BlockingIOError:
        return True
    except ConnectionError:
        pass
    return False


def announce_and_stall(peers, announced, amounts, stop):
    """Sends each socket's amount of a request, as fast as the broker takes it. Returns how much it took."""
    zeros = memoryview(bytes(MIB))
    left = dict(zip(peers, amounts, strict=True))
    with selectors.DefaultSelector() as writable:
        for peer in peers:
            peer.sendall(struct.pack(">i", announced))
            peer.setblocking(False)
            writable.register(peer, selectors.EVENT_WRITE)
        while writable.get_map() and not stop.is_set():
            for key, _ in writable.select(0.1):
                peer = key.fileobj
                with contextlib.suppress(BlockingIOError):
                    try:
                        left[peer] -= peer.send(zeros[: left[peer]])
                        done = left[peer] == 0
                    except ConnectionError:
                        done = True
                    if done:
                        writable.unregister(peer)
    return sum(amounts) - sum(left.values())


def ask_and_never_read(broker, frames):
    peer = socket.socket()
    peer.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 4096)
    peer.connect(("127.0.0.1", broker.port))
    peer.sendall(frames)
    return peer


def produce_until(stop, broker, topic, records):
    """Keeps four requests in flight. Returns how many were stored."""
    stored = 0
    with Client(broker) as client:
        while not stop.is_set():
            for _ in range(4):
                client.send("Produce", **produce_request(topic, {0: records}))
            for _ in range(4):
                stored += client.receive().responses[0].partition_responses[0].error_code == Error.NONE
    return stored
