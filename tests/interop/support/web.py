"""A client of Millrace's HTTP listener."""

import base64
import contextlib
import http.client
import json
import socket
import ssl
from typing import NamedTuple
from urllib.parse import urlencode

from harness import free_port, wait_until

JSON = {"Content-Type": "application/json"}


def https_settings():
    return {"http.listener": f"https://127.0.0.1:{free_port()}"}


def encoded(data):
    return None if data is None else base64.b64encode(data).decode()


def decoded(shown):
    return shown and base64.b64decode(shown["data"])


class Reply(NamedTuple):
    status: int
    headers: http.client.HTTPMessage
    body: bytes

    @property
    def value(self):
        assert self.status == 200, self.body
        return json.loads(self.body)

    @property
    def refusal(self):
        return self.status, json.loads(self.body).get("error", {}).get("code")

    @property
    def message(self):
        return json.loads(self.body)["error"]["message"]


def read_reply(peer):
    reply = http.client.HTTPResponse(peer)
    reply.begin()
    return Reply(reply.status, reply.headers, reply.read())


class Web:
    """Opens a connection for each request. `login` goes as Basic, and `key` is a client's certificate and key."""

    def __init__(self, broker, *, login=None, trusted=None, key=None, source="127.0.0.1"):
        self.port = int(broker.settings["http.listener"].rpartition(":")[2])
        self.source = source
        self.headers = {}
        if login:
            self.headers["Authorization"] = "Basic " + encoded(f"{login.user}:{login.password}".encode())
        self.tls = trusted and ssl.create_default_context(cafile=trusted)
        if key:
            self.tls.load_cert_chain(key)

    def connect(self):
        peer = socket.create_connection(("127.0.0.1", self.port), 60, (self.source, 0))
        return self.tls.wrap_socket(peer, server_hostname="localhost") if self.tls else peer

    def is_listening(self):
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", self.port)) == 0

    def request(self, method, path, body=None, headers=None):
        with contextlib.closing(http.client.HTTPConnection("127.0.0.1", self.port)) as connection:
            connection.sock = self.connect()
            connection.request(method, path, body, self.headers | (headers or {}))
            reply = connection.getresponse()
            return Reply(reply.status, reply.headers, reply.read())

    def open(self, path, headers=None):
        return self.request("GET", path, headers=headers)

    def get(self, call, /, **arguments):
        return self.open(f"/api/{call}?{urlencode(arguments)}")

    def post(self, call, /, **arguments):
        return self.request("POST", f"/api/{call}", json.dumps(arguments), JSON)

    def send(self, data):
        with self.connect() as peer:
            peer.sendall(data)
            return read_reply(peer)

    def log_in(self, login, **more):
        reply = self.post("login", user=login.user, password=login.password, **more)
        if reply.status == 200:
            self.headers["Cookie"] = reply.headers["Set-Cookie"].partition(";")[0]
        return reply

    def scan(self, topic, *ranges, limit=500, **more):
        """Goes on until a call gets no further, and returns the records and where each range stands."""
        records, places = [], [start for _, start, _ in ranges]
        while True:
            asked = [[index, str(place), str(end)] for (index, _, end), place in zip(ranges, places, strict=True)]
            found = self.post("scan", topic=topic, ranges=asked, limit=limit, **more).value
            records += found["records"]
            if places == (places := [int(place) for place in found["next"]]):
                return records, places

    def until(self, holds, call, /, **arguments):
        """A broker that is slow to answer is left out of a reply, so a test waits for a whole one."""

        def fitting():
            reply = self.get(call, **arguments)
            return reply.status == 200 and holds(reply.value) and reply.value

        return wait_until(fitting, f"/api/{call} to show it", interval=0.05)
