"""Under a cap of 512 MiB, a normal client is served through every kind of abuse at once."""

import contextlib
import os
import resource
import socket
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import confluent_kafka
import pytest
import zstandard

from harness import Millrace, wait_until
from support.batches import CODECS, batch, encode_record
from support.client import MIB, Client, fetch_request, produce_request
from support.siege import (
    announce_and_stall,
    ask_and_never_read,
    is_open,
    memory_cap,
    own_memory,
    peak_memory,
    produce_until,
    skip_if_sanitized,
)
from support.wire import Error

pytestmark = pytest.mark.millrace_only

CAP = 512 * MIB
LARGEST_REQUEST = 100 * MIB
IDLE = 10_000
STALLED_AFTER = [LARGEST_REQUEST - 1] * 10 + [8 * MIB] * 90 + [1000] * 100
DEAF = 200
WIDE = 600  # Partitions of one small batch each, so that a fetch of them all is 9 MB of memory.
DESCRIPTORS = 19_000


@pytest.fixture
def capped(tmp_path):
    skip_if_sanitized()
    limits = resource.getrlimit(resource.RLIMIT_NOFILE)
    if limits[1] < DESCRIPTORS:
        pytest.skip(f"it needs ulimit -Hn {DESCRIPTORS}")
    resource.setrlimit(resource.RLIMIT_NOFILE, (limits[1], limits[1]))
    with memory_cap(CAP) as prefix:
        # Without a control group to read it from, the broker is told what it would have chosen.
        settings = {} if prefix else {"queued.max.request.bytes": 2 * LARGEST_REQUEST}
        print("in a control group" if prefix else "without a control group")
        with Millrace(tmp_path, settings | {"num.loops": 2}, prefix=prefix or ()) as running:
            yield running
    resource.setrlimit(resource.RLIMIT_NOFILE, limits)


def bombs():
    """Each expands a thousandfold or more. The last needs a window of 32 MiB."""
    zeros = bytes(100 * MIB)
    wide = zstandard.ZstdCompressor(compression_params=zstandard.ZstdCompressionParameters(window_log=25))
    made = [batch(zeros, form="gzip"), batch(zeros, form="zstd")]
    made.append(batch(b"", attributes=CODECS.index("zstd"), body=wide.compress(encode_record(zeros, 0))))
    assert all(len(each) * 1000 < len(zeros) for each in made)
    return made


class NormalClient:
    """librdkafka, which sends compressed batches of 500 KB and reads them back in a group."""

    def __init__(self, broker, topic):
        self.topic = topic.name
        self.troubles = []
        common = {"bootstrap.servers": broker.bootstrap, "error_cb": self.troubles.append}
        self.producer = confluent_kafka.Producer(common | {"compression.type": "gzip", "enable.idempotence": True})
        self.consumer = confluent_kafka.Consumer(common | {"group.id": "normal", "auto.offset.reset": "earliest"})
        self.consumer.subscribe([self.topic])

    def round_trip(self):
        """Returns the seconds that it took."""
        began = time.monotonic()
        values = [os.urandom(50_000) for _ in range(10)]
        for value in values:
            self.producer.produce(self.topic, value)
        assert self.producer.flush(60) == 0
        assert [message.value() for message in self.consumer.consume(len(values), 60)] == values
        self.consumer.commit(asynchronous=False)
        assert not self.troubles
        return time.monotonic() - began


def test_a_normal_client_is_served_through_a_siege(capped):
    stop = threading.Event()
    with contextlib.ExitStack() as held:
        client = held.enter_context(Client(capped))
        wide, bombed = client.create_topic("wide", WIDE), client.create_topic("bombed")
        client.call("Produce", **produce_request(wide, dict.fromkeys(range(WIDE), batch(bytes(15_000)))))
        normal = NormalClient(capped, client.create_topic("normal"))
        held.callback(normal.consumer.close)
        normal.round_trip()

        def dial():
            return held.enter_context(socket.create_connection(("127.0.0.1", capped.port), timeout=60))

        idle = [dial() for _ in range(IDLE)]
        stalling = [dial() for _ in STALLED_AFTER]
        with Client(capped) as scribe:
            fetches = scribe.encode("Fetch", 12, **fetch_request(wide, dict.fromkeys(range(WIDE), 0))) * 3
        threads = held.enter_context(ThreadPoolExecutor(7))
        held.callback(stop.set)
        bombers = [threads.submit(produce_until, stop, capped, bombed, each) for each in bombs() * 2]
        for _ in range(DEAF // 2):
            held.enter_context(ask_and_never_read(capped, fetches))
        staller = threads.submit(announce_and_stall, stalling, LARGEST_REQUEST, STALLED_AFTER, stop)

        times = []
        for _ in range(DEAF // 2):
            held.enter_context(ask_and_never_read(capped, fetches))
            times.append(normal.round_trip())
        # Even a request that must queue with the stalled ones gets its turn.
        ninety_megabytes = dict.fromkeys(range(90), batch(bytes(10**6)))
        [large] = client.call("Produce", **produce_request(wide, ninety_megabytes)).responses
        assert {result.error_code for result in large.partition_responses} == {Error.NONE}

        stop.set()
        assert all(bomber.result() > 0 for bomber in bombers)
        assert staller.result() > CAP
        assert all(is_open(peer) for peer in idle)
        peak = peak_memory(capped)
        times.sort()
        print(f"peak {peak / MIB:.0f} MiB; round trips: median {times[len(times) // 2]:.3f} s, most {times[-1]:.3f} s")
        assert peak < CAP * 3 // 4


def test_memory_goes_back_to_the_system_after_a_burst(start_broker):
    skip_if_sanitized()
    broker = start_broker({"num.loops": 1})

    before = own_memory(broker)

    def stall(peers, count):
        held = own_memory(broker)
        for _ in range(count):
            peer = peers.enter_context(socket.create_connection(("127.0.0.1", broker.port)))
            peer.sendall(MIB.to_bytes(4, "big") + bytes(MIB - 1))
        wait_until(lambda: own_memory(broker) > held + (count - 0.5) * MIB, "the requests to be held")

    # What is freed lies below something that stays, where the allocator would keep it.
    with contextlib.ExitStack() as lasting:
        with contextlib.ExitStack() as burst:
            stall(burst, 12)
            stall(lasting, 1)
        wait_until(lambda: own_memory(broker) < before + 5 * MIB, "the memory to go back")


def test_a_codecs_memory_goes_back_to_the_system(start_broker):
    skip_if_sanitized()
    broker = start_broker({"num.loops": 1})
    wide = zstandard.ZstdCompressor(compression_params=zstandard.ZstdCompressionParameters(window_log=22))
    # Its window is too small for the allocator to map by itself.
    made = batch(b"", attributes=CODECS.index("zstd"), body=wide.compress(encode_record(bytes(3 * MIB), 0)))
    with Client(broker) as client:
        topic = client.create_topic("wide")
        assert client.produce(topic, batch(b"first")).error_code == Error.NONE
        before = own_memory(broker)

        def holds_the_window():
            assert client.produce(topic, made).error_code == Error.NONE
            return own_memory(broker) > before + 2 * MIB

        wait_until(holds_the_window, "the window to be kept")
        wait_until(lambda: own_memory(broker) < before + MIB, "the memory to go back")
