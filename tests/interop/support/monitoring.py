"""Reads a broker's /metrics and DescribeTraffic, and runs Debian's Prometheus."""

import contextlib
import http.client
import json
import re
import struct
import subprocess
import urllib.parse
import uuid

from harness import DEPS, ROOT, free_port, wait_until
from support.consumer_member import Reader, array, string
from support.wire import framed

PROGRAMS = DEPS / "prometheus" / "usr" / "bin"
MONITORING = ROOT / "packaging" / "monitoring"
DESCRIBE_TRAFFIC = 10201
COUNTS = ("bytes_in", "records_in", "produces", "bytes_out", "records_out", "fetches")
LABEL = re.compile(r'(\w+)="((?:[^"\\]|\\.)*)"')


def get_from(address, path, headers=None):
    with contextlib.closing(http.client.HTTPConnection(address, timeout=60)) as connection:
        connection.request("GET", path, headers=headers or {})
        response = connection.getresponse()
        return response.status, response.read().decode()


def get(broker, path, headers=None):
    return get_from(broker.settings["http.listener"], path, headers)


class Scrape:
    """`scrape("name", label="value")` adds up the series that match, and is None if there are none."""

    def __init__(self, text):
        self.text = text
        self.series = {}
        for line in text.split("\n"):
            if line and not line.startswith("#"):
                name, labels, value = re.fullmatch(r"(\w+)(\{.*\})? (\S+)", line).groups()
                labels = {key: re.sub(r"\\(.)", r"\1", text) for key, text in LABEL.findall(labels or "")}
                self.series.setdefault(name.removeprefix("millrace_"), []).append((labels, float(value)))

    def __call__(self, name, **wanted):
        values = [value for labels, value in self.series.get(name, []) if labels.items() >= wanted.items()]
        return sum(values) if values else None

    def by(self, name, label):
        return {labels[label]: value for labels, value in self.series.get(name, [])}


def scrape(broker, holds=lambda _: True, headers=None):
    """The first complete scrape that `holds`: on a busy machine a loop or a peer may miss one."""
    last = None

    def attempt():
        nonlocal last
        status, last = get(broker, "/metrics", headers)
        return status == 200 and (found := Scrape(last))("scrape_complete") and holds(found) and found

    try:
        return wait_until(attempt, "the metrics to be as expected", interval=0.1)
    except TimeoutError as failure:
        failure.add_note("\n".join(line for line in last.split("\n") if not re.search("^#|_bucket", line))[-9000:])
        raise


def describe_traffic(client, topics=None):
    client.socket.sendall(framed(struct.pack(">hhihx", DESCRIBE_TRAFFIC, 0, 0, -1) + array(topics, string) + b"\0"))
    reader = Reader(client.receive_frame()[5:])

    def counts():
        return reader.ended({key: reader.number("q") for key in COUNTS})

    def topic():
        name, topic_id = reader.string(), uuid.UUID(bytes=reader.read(16))
        return reader.ended(((name, topic_id), counts()))

    head = {"broker_id": "i", "started_ms": "q", "uptime_ms": "q", "whole": "?", "requests": "q", "connections": "q"}
    answer = {key: reader.number(code) for key, code in head.items()}
    return reader.ended(answer | {"total": counts(), "topics": dict(reader.array(topic))})


@contextlib.contextmanager
def prometheus(folder, broker):
    """Scrapes the broker as the job `millrace`, with the shipped rules. Gives a function that calls its API."""
    address = f"127.0.0.1:{free_port()}"
    job = {"job_name": "millrace", "static_configs": [{"targets": [broker.settings["http.listener"]]}]}
    settings = {
        "global": {"scrape_interval": "2s", "evaluation_interval": "2s"},
        "rule_files": [str(MONITORING / "alerts.yml")],
        "scrape_configs": [job],
    }
    (folder / "prometheus.yml").write_text(json.dumps(settings))
    flags = ["--config.file=prometheus.yml", "--storage.tsdb.path=series", f"--web.listen-address={address}"]

    def ready():
        assert server.poll() is None, (folder / "prometheus.log").read_text()
        with contextlib.suppress(ConnectionError):
            return get_from(address, "/-/ready")[0] == 200

    def ask(path, **arguments):
        status, text = get_from(address, f"/api/v1/{path}?{urllib.parse.urlencode(arguments)}")
        assert status == 200, f"{arguments}: {text}"
        return json.loads(text)["data"]

    with (
        (folder / "prometheus.log").open("wb") as log,
        subprocess.Popen([PROGRAMS / "prometheus", *flags], cwd=folder, stdout=log, stderr=log) as server,
    ):
        try:
            wait_until(ready, "Prometheus to start", interval=0.1)
            yield ask
        finally:
            server.kill()
