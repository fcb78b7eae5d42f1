"""The batches that a broker really received, read from its segment files."""

import os
import struct
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

from bench.results import Figures

SAMPLE = 2000
# A batch header's length field, which counts from its own end, and its record count.
HEADER = struct.Struct(">8xi45xi")
LENGTH_END = 12


def _batches(segment: Path) -> Iterator[tuple[int, int]]:
    with segment.open("rb", buffering=0) as file:
        os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_RANDOM)
        position = 0
        while len(header := os.pread(file.fileno(), HEADER.size, position)) == HEADER.size:
            length, records = HEADER.unpack(header)
            yield LENGTH_END + length, records
            position += LENGTH_END + length


def mean_batch(data_dir: Path, topic: str) -> Figures:
    """The mean over the first SAMPLE batches of each segment."""
    seen = [batch for segment in data_dir.glob(f"{topic}-*/*.log") for batch in islice(_batches(segment), SAMPLE)]
    if not seen:
        raise RuntimeError(f"no batches of {topic} in {data_dir}")
    sizes, counts = zip(*seen, strict=True)
    return {"batch_bytes": sum(sizes) / len(seen), "batch_records": sum(counts) / len(seen)}
