"""Codecs for what kafka-python lacks, made by it from the message descriptions in Kafka's client jar."""

import functools
import zipfile
from unittest import mock

from kafka.protocol.api_header import ResponseClassRegistry
from kafka.protocol.api_message import ApiMessage

from harness import DEPS
from support.wire import message_class

LACKING = ("ConsumerGroupHeartbeat", "ConsumerGroupDescribe", "TxnOffsetCommit", "DeleteGroups", "UnregisterBroker")


@functools.cache
def newest_message_class(name):
    if not name.startswith(LACKING):
        return message_class(name)
    [jar] = (DEPS / "kafka" / "libs").glob("kafka-clients-*.jar")
    with (
        zipfile.ZipFile(jar) as files,
        mock.patch("importlib.resources.read_text", lambda _, file: files.read(f"common/message/{file}").decode()),
        mock.patch.object(ResponseClassRegistry, "register_response_class"),  # Its own clients keep their codecs.
    ):
        return type(ApiMessage)(name, (ApiMessage,), {})
