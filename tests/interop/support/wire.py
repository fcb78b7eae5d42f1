"""A connection that sends exactly the request asked for, with kafka-python's codecs and none of its logic."""

import enum
import itertools
import socket
import struct
from collections import deque

from kafka.protocol import admin, consumer, metadata, producer, sasl

from support.scram import scram_exchange


class Error(enum.IntEnum):
    NONE = 0
    OFFSET_OUT_OF_RANGE = 1
    CORRUPT_MESSAGE = 2
    UNKNOWN_TOPIC_OR_PARTITION = 3
    LEADER_NOT_AVAILABLE = 5
    NOT_LEADER_OR_FOLLOWER = 6
    REQUEST_TIMED_OUT = 7
    MESSAGE_TOO_LARGE = 10
    OFFSET_METADATA_TOO_LARGE = 12
    COORDINATOR_LOAD_IN_PROGRESS = 14
    COORDINATOR_NOT_AVAILABLE = 15
    NOT_COORDINATOR = 16
    INVALID_TOPIC_EXCEPTION = 17
    RECORD_LIST_TOO_LARGE = 18
    NOT_ENOUGH_REPLICAS = 19
    INVALID_REQUIRED_ACKS = 21
    ILLEGAL_GENERATION = 22
    INCONSISTENT_GROUP_PROTOCOL = 23
    INVALID_GROUP_ID = 24
    UNKNOWN_MEMBER_ID = 25
    INVALID_SESSION_TIMEOUT = 26
    REBALANCE_IN_PROGRESS = 27
    TOPIC_AUTHORIZATION_FAILED = 29
    GROUP_AUTHORIZATION_FAILED = 30
    CLUSTER_AUTHORIZATION_FAILED = 31
    INVALID_TIMESTAMP = 32
    UNSUPPORTED_SASL_MECHANISM = 33
    ILLEGAL_SASL_STATE = 34
    UNSUPPORTED_VERSION = 35
    TOPIC_ALREADY_EXISTS = 36
    INVALID_PARTITIONS = 37
    INVALID_REPLICATION_FACTOR = 38
    INVALID_REPLICA_ASSIGNMENT = 39
    INVALID_CONFIG = 40
    NOT_CONTROLLER = 41
    INVALID_REQUEST = 42
    UNSUPPORTED_FOR_MESSAGE_FORMAT = 43
    POLICY_VIOLATION = 44
    OUT_OF_ORDER_SEQUENCE_NUMBER = 45
    INVALID_PRODUCER_EPOCH = 47
    INVALID_TXN_STATE = 48
    INVALID_PRODUCER_ID_MAPPING = 49
    INVALID_TRANSACTION_TIMEOUT = 50
    CONCURRENT_TRANSACTIONS = 51
    TRANSACTION_COORDINATOR_FENCED = 52
    TRANSACTIONAL_ID_AUTHORIZATION_FAILED = 53
    SECURITY_DISABLED = 54
    OPERATION_NOT_ATTEMPTED = 55
    KAFKA_STORAGE_ERROR = 56
    LOG_DIR_NOT_FOUND = 57
    SASL_AUTHENTICATION_FAILED = 58
    NON_EMPTY_GROUP = 68
    GROUP_ID_NOT_FOUND = 69
    FETCH_SESSION_ID_NOT_FOUND = 70
    INVALID_FETCH_SESSION_EPOCH = 71
    FENCED_LEADER_EPOCH = 74
    UNKNOWN_LEADER_EPOCH = 75
    UNSUPPORTED_COMPRESSION_TYPE = 76
    MEMBER_ID_REQUIRED = 79
    GROUP_MAX_SIZE_REACHED = 81
    FENCED_INSTANCE_ID = 82
    ELECTION_NOT_NEEDED = 84
    NO_REASSIGNMENT_IN_PROGRESS = 85
    GROUP_SUBSCRIBED_TO_TOPIC = 86
    INVALID_RECORD = 87
    UNSTABLE_OFFSET_COMMIT = 88
    THROTTLING_QUOTA_EXCEEDED = 89
    PRODUCER_FENCED = 90
    RESOURCE_NOT_FOUND = 91
    DUPLICATE_RESOURCE = 92
    UNACCEPTABLE_CREDENTIAL = 93
    UNKNOWN_TOPIC_ID = 100
    BROKER_ID_NOT_REGISTERED = 102
    TRANSACTIONAL_ID_NOT_FOUND = 105
    FENCED_MEMBER_EPOCH = 110
    UNRELEASED_INSTANCE_ID = 111
    UNSUPPORTED_ASSIGNOR = 112
    STALE_MEMBER_EPOCH = 113
    TRANSACTION_ABORTABLE = 120
    INVALID_REGULAR_EXPRESSION = 128


class LoginRefusedError(Exception):
    def __init__(self, answer):
        self.code = Error(answer.error_code)
        self.message = getattr(answer, "error_message", None)
        super().__init__(f"{self.code.name}: {self.message}")


def message_class(name):
    modules = (admin, consumer, metadata, producer, sasl)
    return next(getattr(module, name) for module in modules if hasattr(module, name))


def build(cls, fields):
    """Makes a message out of nested dicts and lists."""
    values = dict(fields)
    for key, value in fields.items():
        if value and cls.fields[key].is_struct_array():
            values[key] = [build(cls.fields[key].data_class, item) for item in value]
        elif isinstance(value, dict):
            values[key] = build(cls.fields[key].data_class, value)
    return cls(**values)


def framed(payload):
    return struct.pack(">i", len(payload)) + payload


class Connection:
    """Requests are named as in the protocol guide. Without a version, the highest that both sides know is used.

    `listener` is one of the broker's by name, `tls` an ssl.SSLContext, and `login` a harness.Login.
    """

    message_class = staticmethod(message_class)

    def __init__(self, broker, host="127.0.0.1", *, listener=None, tls=None, login=None, client_id="wire-test"):
        self.client_id = client_id
        self.socket = socket.create_connection((host, broker.ports[listener] if listener else broker.port), timeout=60)
        self.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        if tls:
            self.socket = tls.wrap_socket(self.socket, server_hostname=host)
        self._stream = self.socket.makefile("rb")
        self._correlation_ids = itertools.count(1)
        self._awaited = deque()
        try:
            served = self.call("ApiVersions", 0).api_keys
            self.served = {api.api_key: range(api.min_version, api.max_version + 1) for api in served}
            if login:
                self.log_in(login)
        except BaseException:
            self.close()
            raise

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.close()

    def close(self):
        self._stream.close()
        self.socket.close()

    def log_in(self, login, handshake=1):
        """Logs in, or does so again. Returns the last answer, or None after the bare tokens of handshake 0."""
        answer = self.call("SaslHandshake", handshake, mechanism=login.mechanism)
        if answer.error_code != Error.NONE:
            raise LoginRefusedError(answer)

        def exchange(token):
            nonlocal answer
            if handshake == 0:
                self.socket.sendall(framed(token))
                return self.receive_frame()
            answer = self.call("SaslAuthenticate", auth_bytes=token)
            if answer.error_code != Error.NONE:
                raise LoginRefusedError(answer)
            return bytes(answer.auth_bytes)

        if login.mechanism == "PLAIN":
            exchange(f"\0{login.user}\0{login.password}".encode())
        else:
            scram_exchange(login, exchange)
        return answer if handshake else None

    def advertised(self, api):
        return self.served[self.message_class(f"{api}Request").API_KEY]

    def newest(self, api):
        return min(self.advertised(api)[-1], self.message_class(f"{api}Request").max_version)

    def encode(self, api, version=None, /, **fields):
        """Returns a request's frame, which the caller must send: `receive` now expects its answer."""
        request = build(self.message_class(f"{api}Request"), fields)
        request.API_VERSION = self.newest(api) if version is None else version
        request.with_header(next(self._correlation_ids), self.client_id)
        if request.expect_response():
            self._awaited.append((api, request.API_VERSION, request.header.correlation_id))
        return bytes(request.encode(header=True, framed=True))

    def send(self, api, version=None, /, **fields):
        self.socket.sendall(self.encode(api, version, **fields))

    def receive_frame(self):
        prefix = self._stream.read(4)
        if len(prefix) < 4:
            raise ConnectionError("the broker closed the connection")
        return self._stream.read(int.from_bytes(prefix))

    def receive(self):
        api, version, correlation_id = self._awaited.popleft()
        response = self.message_class(f"{api}Response").decode(self.receive_frame(), version=version, header=True)
        assert response.header.correlation_id == correlation_id
        return response

    def call(self, api, version=None, /, **fields):
        self.send(api, version, **fields)
        return self.receive()

    def closed_without_reply(self):
        try:
            return self._stream.read(1) == b""
        except ConnectionResetError:
            return True
