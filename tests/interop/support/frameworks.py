"""Kafka Streams and Kafka Connect as child processes, and a reader for what they write."""

import http.client
import json
from http import HTTPStatus

import confluent_kafka

from harness import Broker, java_command, wait_until
from harness.java import QUICK_START

# By default a client would wait up to 10 s before it tried a restarted broker again.
LIBRDKAFKA = {"reconnect.backoff.max.ms": 500, "log_level": 2}


class JavaService(Broker):
    """A program that takes a file of settings. It is started, killed and logged as a broker is."""

    main_class: str
    jars = "kafka"
    clean_exit_codes = (143,)

    def _command(self):
        properties = self.folder / f"{self.name}.properties"
        properties.write_text("".join(f"{line}\n" for line in self._setting_lines()))
        return [*java_command(self.main_class, (*QUICK_START, "-Xmx512m"), "INFO", self.jars), str(properties)]

    def assert_running(self):
        assert self.running, f"{self.folder.name} has exited:\n{self.log_text()[-6000:]}"


class StreamsInstance(JavaService):
    name = "streams"
    main_class = "StreamsCounter"
    ready_text = "to RUNNING"

    def _base_settings(self):
        # RocksDB unpacks its library into the temporary folder, and a killed process would leave it there.
        self.prefix = ["env", f"ROCKSDB_SHAREDLIB_DIR={self.folder}"]
        return {"state.dir": self.data_dir}


class ConnectWorker(JavaService):
    name = jars = "connect"
    main_class = "org.apache.kafka.connect.cli.ConnectDistributed"
    ready_text = "Kafka Connect started"

    @property
    def worker_id(self):
        return f"127.0.0.1:{self.port}"

    def _base_settings(self):
        return {"listeners": f"http://{self.worker_id}", "plugin.discovery": "service_load"}

    def request(self, method, path, body=None):
        """Returns the status and the answer."""
        connection = http.client.HTTPConnection("127.0.0.1", self.port, timeout=100)
        try:
            connection.request(method, path, body and json.dumps(body), {"Content-Type": "application/json"})
            response = connection.getresponse()
            answer = response.read()
            assert answer, f"{method} {path}: {response.status}\n{self.log_text()[-6000:]}"
            return response.status, json.loads(answer)
        finally:
            connection.close()

    def put_connector(self, name, config):
        """Connect asks to be called again while it rebalances."""

        def accepted():
            status, answer = self.request("PUT", f"/connectors/{name}/config", config)
            assert status < 300 or status == HTTPStatus.CONFLICT, answer
            return status < 300

        wait_until(accepted, f"Connect to take {name}", interval=0.2)

    def running_tasks(self, connector):
        """The ids of the workers that run its tasks. Raises if the connector or a task has failed."""
        status, answer = self.request("GET", f"/connectors/{connector}/status")
        if status == HTTPStatus.NOT_FOUND:
            return []
        for part in (answer["connector"], *answer["tasks"]):
            assert part["state"] != "FAILED", part.get("trace")
        return [task["worker_id"] for task in answer["tasks"] if task["state"] == "RUNNING"]


class Reader:
    """Follows a topic from its start, outside any group."""

    def __init__(self, bootstrap, topic, partitions=1, isolation="read_committed"):
        settings = {"bootstrap.servers": bootstrap, "isolation.level": isolation, "fetch.wait.max.ms": 100}
        settings |= {"group.id": "unused", "enable.auto.commit": False, "auto.offset.reset": "error"}
        self._consumer = confluent_kafka.Consumer(LIBRDKAFKA | settings)
        self._consumer.assign([confluent_kafka.TopicPartition(topic, index, 0) for index in range(partitions)])

    def news(self):
        """The records that have arrived since the last call."""
        messages = self._consumer.consume(100_000, 0)
        assert [message.error() for message in messages if message.error()] == []
        return messages

    def close(self):
        self._consumer.close()
