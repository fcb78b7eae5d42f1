"""Runs Kafka's tools, and the Java test programs, by main class."""

from collections.abc import Sequence
from pathlib import Path

from harness.paths import DEPS
from harness.process import run

# Right for a JVM that lives for seconds; wrong for anything that is measured.
QUICK_START = ("-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC", "-Xshare:auto")

TOOLS = {
    "kafka-broker-api-versions": "org.apache.kafka.tools.BrokerApiVersionsCommand",
    "kafka-cluster": "org.apache.kafka.tools.ClusterTool",
    "kafka-configs": "org.apache.kafka.tools.ConfigCommand",
    "kafka-console-consumer": "org.apache.kafka.tools.consumer.ConsoleConsumer",
    "kafka-console-producer": "org.apache.kafka.tools.ConsoleProducer",
    "kafka-consumer-groups": "org.apache.kafka.tools.consumer.group.ConsumerGroupCommand",
    "kafka-consumer-perf-test": "org.apache.kafka.tools.ConsumerPerformance",
    "kafka-delete-records": "org.apache.kafka.tools.DeleteRecordsCommand",
    "kafka-dump-log": "org.apache.kafka.tools.DumpLogSegments",
    "kafka-e2e-latency": "org.apache.kafka.tools.EndToEndLatency",
    "kafka-get-offsets": "org.apache.kafka.tools.GetOffsetShell",
    "kafka-leader-election": "org.apache.kafka.tools.LeaderElectionCommand",
    "kafka-log-dirs": "org.apache.kafka.tools.LogDirsCommand",
    "kafka-producer-perf-test": "org.apache.kafka.tools.ProducerPerformance",
    "kafka-reassign-partitions": "org.apache.kafka.tools.reassign.ReassignPartitionsCommand",
    "kafka-storage": "kafka.tools.StorageTool",
    "kafka-topics": "org.apache.kafka.tools.TopicCommand",
    "kafka-transactions": "org.apache.kafka.tools.TransactionsCommand",
}


def java_command(
    main_class: str, jvm_flags: Sequence[str] = QUICK_START, log_level: str = "WARN", jars: str = "kafka"
) -> list[str]:
    return [
        "java",
        *jvm_flags,
        f"-Dlog4j2.configurationFile={Path(__file__).with_name('log4j2.properties')}",
        f"-Dharness.log.level={log_level}",
        "-cp",
        f"{DEPS / 'java-classes'}:{DEPS / jars / 'libs'}/*",
        main_class,
    ]


def tool_command(tool: str, *args: str | Path, jvm_flags: Sequence[str] = QUICK_START) -> list[str]:
    """`tool` is a main class, or the name of one of Kafka's scripts as listed in TOOLS."""
    return [*java_command(TOOLS.get(tool, tool), jvm_flags), *map(str, args)]


def run_tool(tool: str, *args: str | Path, stdin: bytes = b"", timeout: float = 120) -> str:
    return run(tool_command(tool, *args), stdin, timeout).decode()
