"""Kafka Connect in distributed mode, with Kafka's own file and MirrorMaker 2 connectors."""

from contextlib import ExitStack, closing

import pytest

from harness import wait_until
from support.batches import batch
from support.client import TOPIC_RESOURCE, Topic
from support.frameworks import ConnectWorker, Reader
from support.wire import Error

pytestmark = pytest.mark.timeout(600)

TEXT = "org.apache.kafka.connect.storage.StringConverter"
BYTES = "org.apache.kafka.connect.converters.ByteArrayConverter"
SET, DELETE = 0, 1
TOPIC_SOURCE = 1
MIRROR_CHORES = ("refresh.topics", "sync.topic.configs", "sync.topic.acls", "sync.group.offsets", "emit.checkpoints")


@pytest.fixture
def start_workers(cluster, name, tmp_path):
    """Starts the workers of a new Connect cluster, which creates its own topics."""
    common = {
        "bootstrap.servers": cluster.bootstrap,
        "group.id": f"{name}-workers",
        **{f"{kind}.storage.topic": f"{name}-{kind}" for kind in ("config", "offset", "status")},
        "offset.storage.partitions": 3,
        "offset.flush.interval.ms": 500,
        "session.timeout.ms": 6000,
        "heartbeat.interval.ms": 500,
        "scheduled.rebalance.max.delay.ms": 0,
    }
    with ExitStack() as stack:

        def start(count, converter, settings=None):
            own = common | {"key.converter": converter, "value.converter": converter} | (settings or {})
            workers = [ConnectWorker(tmp_path / f"worker-{number}", own) for number in range(count)]
            for worker in workers:
                stack.callback(worker.kill)
                worker.start(wait=False)
            for worker in workers:
                worker.wait_until_ready()
            return workers

        yield start


class FileCopy:
    """A source connector from one file into a topic, and a sink from there into another file."""

    def __init__(self, folder, topic, reader):
        self._source, self._sink, self._reader = folder / "source.txt", folder / "sink.txt", reader
        self._lines, self._stored = [], []
        self._source.touch()
        self._sink.touch()
        self.connectors = {
            "source": {"connector.class": "FileStreamSource", "file": str(self._source), "topic": topic},
            "sink": {"connector.class": "FileStreamSink", "file": str(self._sink), "topics": topic},
        }

    def write(self):
        more = [f"line {len(self._lines) + number}" for number in range(200)]
        self._lines += more
        with self._source.open("a") as source:
            source.writelines(f"{line}\n" for line in more)

    def wait_until_copied(self, worker, what):
        """The source is exactly-once. The sink may repeat lines, but neither skips nor reorders them."""

        def copied():
            tasks = [worker.running_tasks(connector) for connector in self.connectors]
            self._stored += [message.value().decode() for message in self._reader.news()]
            assert self._stored == self._lines[: len(self._stored)]
            return all(tasks) and self._stored == self._lines and f"{self._lines[-1]}\n" in self._sink.read_text()

        wait_until(copied, f"the lines to be copied {what}", timeout=120, interval=0.2)
        assert list(dict.fromkeys(self._sink.read_text().splitlines())) == self._lines


def test_connectors_survive_restarts_of_every_broker_and_the_death_of_a_worker(
    cluster, clients, start_workers, name, tmp_path
):
    topic = clients.create_topic(f"{name}-lines", configs={"min.insync.replicas": 2})
    workers = start_workers(2, TEXT, {"exactly.once.source.support": "enabled"})
    with closing(Reader(cluster.bootstrap, topic.name)) as reader:
        copy = FileCopy(tmp_path, topic.name, reader)
        for worker, (connector, config) in zip(workers, copy.connectors.items(), strict=True):
            worker.put_connector(connector, config)
        copy.write()
        copy.wait_until_copied(workers[0], "at the start")

        for node, end in zip(cluster.brokers, (cluster.stop, cluster.kill, cluster.kill), strict=True):
            copy.write()
            end(node)
            cluster.heal()
            copy.write()
            copy.wait_until_copied(workers[0], f"after the restart of broker {node}")

        # The survivor has only Connect's topics to learn the connector and its position from.
        [owner] = wait_until(lambda: workers[0].running_tasks("source"), "the source's task", interval=0.2)
        survivor, victim = sorted(workers, key=lambda worker: worker.worker_id == owner)
        victim.kill()
        copy.write()
        copy.wait_until_copied(survivor, "by the other worker")
        assert survivor.running_tasks("source") == survivor.running_tasks("sink") == [survivor.worker_id]


def mirror_connector(kind, source, target, topic):
    return {
        "connector.class": f"org.apache.kafka.connect.mirror.Mirror{kind}Connector",
        "source.cluster.alias": "east",
        "target.cluster.alias": "west",
        "source.cluster.bootstrap.servers": source.bootstrap,
        "target.cluster.bootstrap.servers": target.bootstrap,
        "topics": topic.name,
        "groups": topic.name,
        "offset-syncs.topic.replication.factor": 1,
        "offset.lag.max": 0,
        "sync.group.offsets.enabled": True,
        **{f"{chore}.interval.seconds": 1 for chore in MIRROR_CHORES},
    }


def test_mirror_maker_copies_records_settings_and_group_offsets(cluster, clients, broker, client, start_workers, name):
    original = client.create_topic(name, configs={"retention.ms": 987_654_321})
    mirrored = Topic(f"east.{name}")
    values = [b"%d" % number for number in range(100)]
    client.append(original, batch(*values))
    client.wait_for_coordinator(name)
    assert client.commit(name, original, len(values)) == Error.NONE

    [worker] = start_workers(1, BYTES)

    def wait_for(holds, what):
        wait_until(lambda: worker.running_tasks("Source") and holds(), what, interval=0.2)

    worker.put_connector("Source", mirror_connector("Source", broker, cluster, original))
    wait_for(lambda: mirrored.name in cluster.view().topics, "the mirrored topic")
    with closing(Reader(cluster.bootstrap, mirrored.name)) as reader:
        copied = []
        wait_for(lambda: copied.extend(each.value() for each in reader.news()) or len(copied) >= len(values), "records")
        assert copied == values

    def own_settings():
        with clients.at() as target:
            described = target.describe_configs(mirrored.name)
        return {key: config.value for key, config in described.items() if config.config_source == TOPIC_SOURCE}

    # What is a default at the source must stay one at the target, and a removed setting must become one.
    assert own_settings() == {"retention.ms": "987654321"}
    changes = [{"name": "retention.ms", "config_operation": DELETE, "value": None}]
    changes.append({"name": "segment.ms", "config_operation": SET, "value": "123456789"})
    resource = {"resource_type": TOPIC_RESOURCE, "resource_name": name, "configs": changes}
    assert client.call("IncrementalAlterConfigs", resources=[resource]).responses[0].error_code == Error.NONE
    wait_for(lambda: own_settings() == {"segment.ms": "123456789"}, "the changed settings")

    def translated():
        worker.running_tasks("Checkpoint")
        with clients.at(clients.coordinator(name)) as coordinator:
            return coordinator.committed(name, mirrored, version=7).committed_offset == len(values)

    worker.put_connector("Checkpoint", mirror_connector("Checkpoint", broker, cluster, original))
    wait_for(translated, "the group's offset at the target")
    assert "No ACL authorizer is configured on the source Kafka cluster" in worker.log_text()
