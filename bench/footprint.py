"""One launch of one contender, with no data."""

import time

from bench import machine, probe
from bench.contenders import Contender, discarded_afterwards
from bench.results import Figures

IDLE_SECONDS = 1


def run_launch(contender: Contender) -> Figures:
    with discarded_afterwards(contender.new_broker()) as broker:
        broker.prepare()
        busy = machine.settle()
        launched = time.monotonic()
        broker.start(wait=False)
        probe.first_acknowledgement(contender.protocol, broker.port, lambda: broker.running)
        start = time.monotonic() - launched
        time.sleep(IDLE_SECONDS)
        idle_memory = machine.resident_memory(broker.pid)
        if not any(probe.VALUE in segment.read_bytes() for segment in broker.data_dir.rglob("*.log")):
            raise RuntimeError(f"{broker.name} acknowledged a record that is not in its log")
        return {"start": start, "idle_memory": idle_memory, "busy_cores_before": busy}
