"""The scenarios that put traffic on a warm broker."""

import os
import time
from dataclasses import replace
from statistics import median

from bench import admin, files, machine
from bench.contenders import Contender
from bench.generator import PEAK, generating
from bench.results import Figures
from bench.sizes import Sizes
from bench.trial import lead_in, metered
from bench.workloads import CATCH_UP_BYTES, LARGE, MIB, RETAINED_BYTES, RETENTION_DISK_BYTES, Load

# The reader of a backlog would take the whole of the generator's core, and so delay the live load's clients.
YIELDING = ("nice", "-n", "19")
LONGEST_DRAIN_SECONDS = 600
SEGMENTS_RETAINED = 8


def flat_out(contender: Contender, load: Load, sizes: Sizes) -> Figures:
    with contender.stage(load) as stage, generating(stage, load) as generator:
        lead_in(generator, load, PEAK)
        figures = {"busy_cores_before": machine.settle(*stage.pids, generator.pid)}
        writes = machine.disk_writes(stage.broker.data_dir)
        figures |= metered(stage, generator, load, PEAK, sizes.seconds)
        if writes is not None and "flush.messages" in load.topic_settings:
            # One sync can serve at most the requests in flight, one on each connection.
            figures["disk_writes"] = writes = (machine.disk_writes(stage.broker.data_dir) or 0) - writes
            if writes < figures["records"] / load.connections:
                raise RuntimeError(
                    f"{contender.name} cannot have synced {figures['records']} records in {writes} writes"
                )
        rate = figures["records"] / figures["seconds"]
        return figures | {
            "peak": rate,
            "generator_cores": figures["generator_cpu"] * rate,
            "records_read_back": generator.read_back()["records"],
        }


def catch_up(contender: Contender, load: Load, sizes: Sizes) -> Figures:
    with contender.stage(load) as stage:
        backlog = replace(stage, topic=f"backlog-{stage.topic}")
        admin.create_topic(stage.brokers, backlog.topic, LARGE.partitions)
        with generating(backlog, LARGE, YIELDING) as reader, generating(stage, load) as live:
            # The first read would otherwise connect while it is timed.
            reader.read_back()
            stored = reader.fill(sizes.scaled(CATCH_UP_BYTES))["records"] * LARGE.record_bytes
            lead_in(live, load, sizes.rate)
            files.evict(stage.broker.data_dir.glob(f"{backlog.topic}-*/*.log"))
            busy = machine.settle(*stage.pids, reader.pid, live.pid)
            before = machine.bytes_read(stage.broker.pid)
            live.begin(sizes.rate, LONGEST_DRAIN_SECONDS)
            drained = reader.read_back()
            done = live.finish(early=True)
            if (from_disk := machine.bytes_read(stage.broker.pid) - before) < stored:
                raise RuntimeError(f"{contender.name} read only {from_disk} of {stored:.0f} bytes from the disk")
            live.read_back()
        admin.delete_topic(stage.brokers, backlog.topic)
    return done | {
        "peak": LARGE.units(drained["records"]) / drained["seconds"],
        "read_from_disk": from_disk,
        "rate_held": done["records"] / done["seconds"] / sizes.rate,
        "busy_cores_before": busy,
    }


def retention(contender: Contender, load: Load, sizes: Sizes) -> Figures:
    """The consumer that tails the log checks every record, since most are gone by the end."""
    seconds = sizes.retention_seconds
    # Deletion must begin early, in a short run as in a long one.
    retained = int(min(RETAINED_BYTES, sizes.rate * load.record_bytes * seconds / 6)) // load.partitions
    limits = {"retention.bytes": retained, "segment.bytes": max(MIB, retained // SEGMENTS_RETAINED)}
    with contender.stage(replace(load, topic_settings=limits)) as stage, generating(stage, load) as generator:
        broker = stage.broker

        def segments() -> set[str]:
            return set(map(os.fspath, broker.data_dir.glob(f"{stage.topic}-*/*.log")))

        lead_in(generator, load, sizes.rate)
        busy = machine.settle(*stage.pids, generator.pid)
        memory, largest, seen = [], 0, segments()
        deadline = time.monotonic() + 2 * seconds + 60
        generator.begin(sizes.rate, seconds)
        while not generator.ends_within(min(1, seconds / 20)):
            memory.append(machine.resident_memory(broker.pid))
            largest = max(largest, files.size_on_disk(broker.data_dir))
            seen |= segments()
            if largest > 2 * RETENTION_DISK_BYTES or time.monotonic() > deadline:
                raise RuntimeError(f"{broker.name} has fallen far behind, with {largest} bytes on the disk")
        done = generator.finish()
        deleted = seen - segments()
        if len({os.path.dirname(path) for path in deleted}) < load.partitions:
            raise RuntimeError(f"{broker.name} deleted no segment of some partition")
    fifths = [median(memory[len(memory) * n // 5 : len(memory) * (n + 1) // 5]) for n in range(5)]
    return {
        **done,
        **{f"memory {number}": size for number, size in enumerate(fifths, 1)},
        "memory_growth": fifths[4] / fifths[1],
        "largest_size": largest,
        "written": done["records"] * load.record_bytes,
        "segments_deleted": len(deleted),
        "rate_held": done["records"] / done["seconds"] / sizes.rate,
        "busy_cores_before": busy,
    }
