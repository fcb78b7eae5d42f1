"""Record batches, written field by field so that a test can set any of them wrongly."""

import struct
import time
from typing import NamedTuple

import crc32c
import lz4.frame
import zstandard
from kafka.record import MemoryRecords
from kafka.record.util import encode_varint

from kafka import codec as codecs

CODECS = ("none", "gzip", "snappy", "lz4", "zstd")
CONTROL_FLAG = 0x20

# Each form in which clients write a codec: the codec's name and the compressor.
FORMS = {
    "none": ("none", bytes),
    "gzip": ("gzip", codecs.gzip_encode),
    "snappy-xerial": ("snappy", codecs.snappy_encode),
    "snappy-raw": ("snappy", lambda data: codecs.snappy_encode(data, xerial_compatible=False)),
    "lz4": ("lz4", lambda data: lz4.frame.compress(data, block_linked=False, store_size=False)),
    "zstd": ("zstd", zstandard.compress),
    "zstd-unsized": ("zstd", lambda data: zstandard.ZstdCompressor(write_content_size=False).compress(data)),
}


class Record(NamedTuple):
    key: bytes | None
    value: bytes | None
    headers: tuple[tuple[str, bytes | None], ...] = ()


class StoredBatch(NamedTuple):
    base_offset: int
    leader_epoch: int
    codec: str
    log_append_time: bool
    max_timestamp: int
    timestamps: list[int]
    records: list[Record]


def now_ms():
    return time.time_ns() // 1_000_000


def varint(number):
    out = bytearray()
    encode_varint(number, out.append)
    return bytes(out)


def sized(data):
    return varint(-1) if data is None else varint(len(data)) + data


def encode_record(record, offset_delta, timestamp_delta=0):
    key, value, headers = record if isinstance(record, Record) else Record(None, record)
    fields = [b"\0", varint(timestamp_delta), varint(offset_delta), sized(key), sized(value), varint(len(headers))]
    return sized(b"".join(fields + [sized(name.encode()) + sized(data) for name, data in headers]))


def batch(*records, form="none", timestamps=None, producer=(-1, -1), sequence=-1, **overrides):
    """Encodes Records, or bare values. `overrides` replace the fields below; the checksum is always right."""
    codec, compress = FORMS[form]
    timestamps = timestamps or [now_ms()] * len(records)
    body = b"".join(encode_record(record, i, timestamps[i] - timestamps[0]) for i, record in enumerate(records))
    fields = {
        "base_offset": 0,
        "leader_epoch": -1,
        "magic": 2,
        "attributes": CODECS.index(codec),
        "last_offset_delta": len(records) - 1,
        "max_timestamp": max(timestamps),
        "count": len(records),
        "body": compress(body),
    } | overrides
    base_offset, leader_epoch, magic, attributes, last_offset_delta, max_timestamp, count, body = fields.values()
    checked = struct.pack(
        ">hiqqqhii", attributes, last_offset_delta, timestamps[0], max_timestamp, *producer, sequence, count
    )
    checked += body
    return struct.pack(">qiibI", base_offset, len(checked) + 9, leader_epoch, magic, crc32c.crc32c(checked)) + checked


def batch_of_size(size):
    candidates = (batch(bytes(length)) for length in range(size - 80, size))
    return next(made for made in candidates if len(made) == size)


def decode_batches(data):
    """Decodes the whole batches in `data`, and checks their checksums. A fetch may end with part of one."""
    decoded = []
    for stored in MemoryRecords(bytes(data)):
        assert stored.validate_crc()
        records = list(stored)
        assert [r.offset for r in records] == list(range(stored.base_offset, stored.next_offset))
        decoded.append(
            StoredBatch(
                stored.base_offset,
                stored.leader_epoch,
                CODECS[stored.compression_type],
                stored.timestamp_type == 1,
                stored.max_timestamp,
                [r.timestamp for r in records],
                [Record(r.key, r.value, tuple(r.headers)) for r in records],
            )
        )
    return decoded


def values_in(data):
    return [record.value for stored in decode_batches(data) for record in stored.records]
