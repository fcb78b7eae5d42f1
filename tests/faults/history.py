"""What the clients did and saw, and what the replicas hold at the end.

Each client process appends its events to a file of its own, a JSON array to a line. An intent is written before it is
acted on and a result after it is known, so a killed client leaves an unknown outcome and never a wrong one.
Times are CLOCK_MONOTONIC, which all processes share.
"""

import json
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple, get_args


class Send(NamedTuple):
    """`write` is unique, and travels in a header. `session` is set if the producer promises order."""

    write: str
    client: str
    partition: str
    time: float
    key: str | None = None
    tombstone: bool = False
    session: str | None = None
    transaction: str | None = None
    source: str | None = None


class Ack(NamedTuple):
    """librdkafka gives no offset for a batch that only a later one's success has vouched for."""

    write: str
    offset: int | None


class Failed(NamedTuple):
    """`definite` if the error promises that nothing was stored. `offset` is the one that came with the error."""

    write: str
    error: str
    definite: bool
    offset: int = -1


class Committing(NamedTuple):
    """Without this, a transaction was aborted or abandoned."""

    transaction: str
    time: float


class Committed(NamedTuple):
    transaction: str


class Seek(NamedTuple):
    """The consumer's next poll of the partition starts at `offset`, or with None wherever its group is."""

    client: str
    partition: str
    offset: int | None


class Poll(NamedTuple):
    client: str
    partition: str
    offset: int
    write: str
    time: float
    read_committed: bool = True
    transaction: str | None = None


class Moved(NamedTuple):
    """The cluster accepted a reassignment."""

    partition: str
    replicas: list[int]
    time: float


Event = Send | Ack | Failed | Committing | Committed | Seek | Poll | Moved
EVENTS = {kind.__name__: kind for kind in get_args(Event)}


class Stored(NamedTuple):
    offset: int
    write: str
    key: str | None = None
    tombstone: bool = False
    aborted: bool = False


class Replica(NamedTuple):
    """What one broker serves of a partition: the records from `start` to `stable`, with its high watermark as `end`."""

    partition: str
    broker: int
    start: int
    stable: int
    end: int
    time: float
    records: list[Stored]


class Recorder:
    def __init__(self, path: Path) -> None:
        self._file = path.open("xb", buffering=0)

    def __call__(self, event: Event) -> None:
        self._file.write(json.dumps([type(event).__name__, *event]).encode() + b"\n")


class History:
    """Keeps each client's events in order, and promises no order among clients."""

    def __init__(self, events: Iterable[Event] = ()) -> None:
        self.sends: dict[str, Send] = {}
        self.acks: dict[str, int | None] = {}
        self.failures: dict[str, Failed] = {}
        self.committing: dict[str, float] = {}
        self.committed: set[str] = set()
        self.reads: list[Seek | Poll] = []
        self.moves: list[Moved] = []
        self._positions: dict[Path, int] = defaultdict(int)
        for event in events:
            self.add(event)

    def add(self, event: Event) -> None:
        match event:
            case Send():
                self.sends[event.write] = event
            case Ack():
                self.acks[event.write] = event.offset
            case Failed():
                self.failures[event.write] = event
            case Committing():
                self.committing[event.transaction] = event.time
            case Committed():
                self.committed.add(event.transaction)
            case Seek() | Poll():
                self.reads.append(event)
            case Moved():
                self.moves.append(event)

    def catch_up(self, folder: Path) -> None:
        """Adds the whole lines that are new. The names of one client's files sort in the order of its processes."""
        for path in sorted(folder.glob("*.history")):
            with path.open("rb") as file:
                file.seek(self._positions[path])
                for line in file:
                    if line.endswith(b"\n"):
                        name, *fields = json.loads(line)
                        self.add(EVENTS[name](*fields))
                        self._positions[path] += len(line)

    @property
    def polls(self) -> list[Poll]:
        return [read for read in self.reads if isinstance(read, Poll)]

    def promised(self, send: Send) -> bool:
        """Whether the client was told that this write is there for good."""
        return send.transaction in self.committed if send.transaction else send.write in self.acks
