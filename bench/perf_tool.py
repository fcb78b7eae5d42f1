"""A cross-check of the load generator: one run of Kafka's own producer performance tool."""

import re

from bench import admin, machine
from bench.contenders import Contender
from bench.results import Figures
from bench.workloads import PerfTool
from harness import run, tool_command

SUMMARY = re.compile(r"(\d+) records sent, ([\d.]+) records/sec .* (\d+) ms 99th")
JVM_FLAGS = ("-Xmx512m", "-Duser.language=en")


def run_perf_tool(contender: Contender, workload: PerfTool) -> Figures:
    with contender.stage(workload.load) as stage:
        command = tool_command(
            "kafka-producer-perf-test",
            *("--bootstrap-server", stage.broker.bootstrap, "--topic", stage.topic, "--throughput", "-1"),
            *("--num-records", str(workload.records), "--record-size", str(workload.load.record_bytes)),
            *("--command-property", "acks=1"),
            jvm_flags=JVM_FLAGS,
        )
        busy = machine.settle(*stage.pids)
        before = machine.process_cpu(*stage.pids)
        printed = run(command).decode()
        used = machine.process_cpu(*stage.pids) - before
        if not (summary := SUMMARY.search(printed)):
            raise RuntimeError(f"the tool printed no summary:\n{printed[-2000:]}")
        sent, stored = int(summary[1]), admin.count_records(stage.broker, stage.topic, workload.load.partitions)
        if not sent == stored == workload.records:
            raise RuntimeError(f"of {workload.records} records, the tool sent {sent} and the broker holds {stored}")
        return {"peak": float(summary[2]), "process_cpu": used / sent, "busy_cores_before": busy}
