"""The HTTP listener itself: its settings, its guards and its limits."""

import contextlib
import os
import re
import socket
import sys
from types import SimpleNamespace

import pytest

from harness import BrokerError, Millrace, free_port, wait_until
from support.logins import log_lines
from support.web import JSON, Web, read_reply

pytestmark = pytest.mark.millrace_only

PROBE = b"GET /healthz HTTP/1.1\r\nHost: localhost\r\n\r\n"
POST = b"POST /api/scan HTTP/1.1\r\nHost: localhost\r\nContent-Type: application/json\r\n"
# In a network of its own, so that the machine's port 9644 is left alone. It keeps the port, and runs the broker.
HOLD_DEFAULT_PORT = """
import fcntl, os, socket, struct, sys
SIOCSIFFLAGS, IFF_UP = 0x8914, 1
holder = socket.socket()
fcntl.ioctl(holder, SIOCSIFFLAGS, struct.pack("16sH22x", b"lo", IFF_UP))
holder.bind(("127.0.0.1", 9644))
holder.listen()
holder.set_inheritable(True)
os.execv(sys.argv[1], sys.argv[1:])
"""


@pytest.fixture(scope="module")
def served(tmp_path_factory):
    with Millrace(tmp_path_factory.mktemp("http"), {"http.hosts": "Kafka.Example"}) as broker:
        yield broker


@pytest.fixture
def web(served):
    return Web(served)


def test_port_zero_is_any_and_the_address_is_logged(start_broker):
    broker = start_broker({"http.listener": "127.0.0.1:0", "listeners": "PLAINTEXT://127.0.0.1:0"})
    [address] = re.findall(r"/readyz at http://(\S+)", broker.log_text())
    web = Web(SimpleNamespace(settings={"http.listener": address}))
    assert [web.open(path).status for path in ("/healthz", "/readyz", "/metrics")] == [200, 200, 200]


def test_off_serves_nothing(start_broker):
    assert not log_lines(start_broker({"http.listener": "off"}), "/readyz")


def test_a_given_port_that_is_taken_stops_the_start(start_broker):
    with socket.create_server(("127.0.0.1", free_port())) as holder:
        port = holder.getsockname()[1]
        with pytest.raises(BrokerError, match=f"{port}.*set http.listener to another address"):
            start_broker({"http.listener": f"127.0.0.1:{port}"})


def test_the_default_port_may_be_taken(tmp_path):
    unshare = ["unshare", "--net", *(["--map-root-user"] if os.getuid() else [])]
    broker = Millrace(tmp_path, prefix=[*unshare, sys.executable, "-c", HOLD_DEFAULT_PORT])
    del broker.settings["http.listener"]
    with broker:
        [warning] = log_lines(broker, "127.0.0.1:9644")
    assert "no metrics, health checks or console" in warning


def test_it_answers_while_the_broker_waits_for_zookeeper(tmp_path):
    with socket.socket() as absent:
        absent.bind(("127.0.0.1", free_port()))
        broker = Millrace(tmp_path, {"zookeeper.connect": f"127.0.0.1:{absent.getsockname()[1]}"})
        broker.start(wait=False)
        try:
            web = Web(broker)
            wait_until(web.is_listening, "the listener")
            assert [web.open(path).status for path in ("/healthz", "/readyz", "/metrics", "/")] == [200, 503, 200, 200]
            assert web.get("cluster").refusal == (503, "NOT_READY")
        finally:
            broker.stop()


def test_the_page_is_served_with_its_protections_and_revalidated(web):
    page = web.open("/")
    assert page.headers["Content-Type"].startswith("text/html")
    assert b"console.js" in page.body
    for reply in (page, web.get("session"), web.open("/absent")):
        assert "default-src 'none'" in reply.headers["Content-Security-Policy"]
        assert "frame-ancestors 'none'" in reply.headers["Content-Security-Policy"]
        assert reply.headers["X-Content-Type-Options"] == "nosniff"
        assert "Access-Control-Allow-Origin" not in reply.headers
    assert web.get("session").headers["Cache-Control"] == "no-store"
    assert web.open("/", {"If-None-Match": page.headers["ETag"]}).status == 304
    assert web.open("/console.js", {"If-None-Match": page.headers["ETag"]}).status == 200
    for path in ("/../../etc/passwd", "/api/", "/api/absent", "//"):
        assert web.open(path).refusal == (404, "NOT_FOUND")


def test_only_the_brokers_own_names_are_served(served, web):
    for host in ("localhost", "LOCALHOST:1", "127.0.0.1:9", "[::1]:80", "kafka.example:443", socket.gethostname()):
        assert web.open("/api/session", {"Host": host}).status == 200, host
    for host in (
        "other.example",
        "localhost.other.example",
        "127.0.0.1.other.example",
        "localhost:1@x",
        "192.0.2.1",
        "",
    ):
        for path in ("/", "/api/cluster", "/metrics"):
            assert web.open(path, {"Host": host}).refusal == (403, "FOREIGN_HOST"), host
    assert "http.hosts" in log_lines(served, "'other.example'")[0]
    twice = b"GET / HTTP/1.1\r\nHost: localhost\r\nHost: other.example\r\n\r\n"
    assert web.send(twice).refusal == (403, "FOREIGN_HOST")
    assert web.send(b"GET /healthz HTTP/1.0\r\n\r\n").status == 200


def test_other_sites_can_neither_read_nor_change(web):
    def create(headers):
        return web.request("POST", "/api/create-topic", '{"name": "from-elsewhere"}', headers)

    origins = ("http://other.example", "null", "http://127.0.0.1:1", f"http://127.0.0.1:{web.port}.other.example")
    foreign = [{"Origin": origin} for origin in origins] + [{"Sec-Fetch-Site": s} for s in ("cross-site", "same-site")]
    for headers in foreign:
        assert create(JSON | headers).refusal == (403, "CROSS_SITE")
        assert web.open("/api/cluster", headers).refusal == (403, "CROSS_SITE")
    for kind in ("text/plain", "application/x-www-form-urlencoded", "text/plain; application/json"):
        assert create({"Content-Type": kind}).refusal == (415, "NOT_JSON")
    assert web.get("create-topic", name="from-elsewhere").refusal == (405, "WRONG_METHOD")
    assert web.request("OPTIONS", "/api/create-topic").headers["Allow"] == "POST"
    assert web.get("topic", name="from-elsewhere").status == 404

    link = {"Sec-Fetch-Site": "cross-site", "Sec-Fetch-Dest": "document"}
    assert (web.open("/", link).status, web.open("/api/cluster", link).status) == (200, 403)
    assert create(JSON | {"Origin": f"http://127.0.0.1:{web.port}", "Sec-Fetch-Site": "same-origin"}).value == {}


@pytest.mark.parametrize(
    ("data", "status"),
    [
        pytest.param(b"\x16\x03\x01\x02\x00\x01", 400, id="tls"),
        pytest.param(b"\x00\x00\x00\x0a\x00\x12", 400, id="kafka"),
        pytest.param(b"GET\r\n\r\n", 400, id="no-target"),
        pytest.param(b"GET / HTTP/1.1\r\n\r\n", 400, id="no-host"),
        pytest.param(b"GET / HTTP/2.0\r\nHost: localhost\r\n\r\n", 400, id="version"),
        pytest.param(b"GET http://localhost/ HTTP/1.1\r\nHost: localhost\r\n\r\n", 400, id="absolute"),
        pytest.param(b"GET /api/topic?name=%4 HTTP/1.1\r\nHost: localhost\r\n\r\n", 400, id="escape"),
        pytest.param(POST + b"Content-Length: -1\r\n\r\n", 400, id="negative-length"),
        pytest.param(POST + b"Content-Length: 1\r\nContent-Length: 2\r\n\r\n{}", 400, id="two-lengths"),
        pytest.param(POST + b"Content-Length: " + b"9" * 30 + b"\r\n\r\n", 400, id="overflow"),
        pytest.param(POST + b"Transfer-Encoding: chunked\r\n\r\n0\r\n\r\n", 411, id="chunked"),
        pytest.param(POST + b"Content-Length: 2097153\r\n\r\n" + bytes(10_000), 413, id="large-body"),
        pytest.param(POST + b"X: " + b"x" * 40_000, 431, id="large-head"),
    ],
)
def test_what_is_not_a_sound_request_is_refused_with_a_reason(web, data, status):
    reply = web.send(data)
    assert (reply.status, reply.headers["Connection"]) == (status, "close")
    assert reply.message


def test_requests_may_share_a_connection_and_come_in_any_pieces(web):
    with web.connect() as peer:
        peer.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        for byte in PROBE:
            peer.sendall(bytes([byte]))
        assert read_reply(peer).status == 200

        peer.sendall(POST + b"Expect: 100-continue\r\nContent-Length: 2\r\n\r\n")
        assert peer.recv(25, socket.MSG_WAITALL) == b"HTTP/1.1 100 Continue\r\n\r\n"
        last = b"HEAD / HTTP/1.1\r\nHost: localhost\r\nConnection: close\r\n\r\n"
        peer.sendall(b"{}" + PROBE * 20 + last)
        with peer.makefile("rb") as stream:
            rest = stream.read()
    assert re.findall(rb"HTTP/1.1 (\d+)", rest) == [b"400"] + [b"200"] * 21
    assert rest.endswith(b"Connection: close\r\n\r\n")


def test_idle_and_slow_peers_are_let_go(start_broker):
    web = Web(start_broker({"connections.max.stall.ms": 200}))
    for begun in (PROBE[:-1], POST + b"Content-Length: 2\r\n\r\n{"):
        assert web.send(begun).refusal == (408, "TOO_SLOW")
    with Web(start_broker({"connections.max.idle.ms": 200})).connect() as silent:
        assert silent.recv(1) == b""


def test_idle_peers_cannot_keep_a_probe_out(web):
    with contextlib.ExitStack() as peers:
        idlers = [peers.enter_context(web.connect()) for _ in range(200)]
        assert web.open("/healthz").status == 200
        assert idlers[0].recv(1) == b""


def test_large_bodies_share_a_limit_that_spares_small_ones_and_responses(start_broker):
    web = Web(start_broker({"connections.max.stall.ms": 3_600_000}))
    with contextlib.ExitStack() as peers:
        statuses = []
        for size in (2 << 20, 2 << 20, 2 << 20, (16 << 20) // 12, 2000):
            peer = peers.enter_context(web.connect())
            peer.sendall(POST + b"Expect: 100-continue\r\nContent-Length: %d\r\n\r\n" % size)
            statuses.append(peer.recv(12)[-3:])
        assert statuses == [b"100", b"100", b"429", b"100", b"429"]
        assert web.post("create-topic", name="small").status == web.open("/console.js").status == 200
    large = "{}".ljust(2 << 20)
    wait_until(lambda: web.request("POST", "/api/scan", large, JSON).status == 400, "the room to be given back")
