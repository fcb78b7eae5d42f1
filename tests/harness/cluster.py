"""What a cluster of Millrace and one of Apache Kafka have in common."""

import os
import signal
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import ClassVar, Self

from harness.broker import Broker, BrokerError
from harness.cluster_view import Partition, View, view_from
from harness.process import wait_until

POLL_SECONDS = 0.05


class Cluster(ABC):
    """Brokers on loopback, numbered from 1. Leaving a `with` block kills them all."""

    name: ClassVar[str]

    def __init__(self, folder: Path, brokers: Sequence[Broker]) -> None:
        self.folder = folder
        self.brokers = dict(enumerate(brokers, start=1))
        self._started: set[int] = set()
        self._paused: set[int] = set()

    @abstractmethod
    def _claimed_controller(self) -> int:
        """Metadata answers cannot tell: they name any broker that takes admin requests."""

    @property
    def bootstrap(self) -> str:
        return ",".join(broker.bootstrap for broker in self.brokers.values())

    def address(self, listener: str) -> str:
        """Like `bootstrap`, for one of the other listeners."""
        return ",".join(broker.address(listener) for broker in self.brokers.values())

    @property
    def pids(self) -> list[int]:
        """Of every process that the cluster needs."""
        return [self.brokers[node].pid for node in sorted(self._started)]

    @property
    def serving(self) -> list[int]:
        """The brokers that should answer. Raises if one has ended by itself."""
        for node in self._started:
            if not self.brokers[node].running:
                raise BrokerError(f"broker {node} has exited:\n{self.brokers[node].log_text()[-4000:]}")
        return sorted(self._started - self._paused)

    def start(self, *nodes: int) -> Self:
        """Starts the given brokers, or all that are down, and waits until every broker lists every other."""
        starting = nodes or sorted(self.brokers.keys() - self._started)
        for node in starting:
            self.brokers[node].start(wait=False)
        for node in starting:
            self.brokers[node].wait_until_ready()
            self._started.add(node)
        self.wait_for(lambda view: view.brokers >= set(self.serving), "the brokers to list each other", topics=[])
        return self

    def kill(self, node: int) -> None:
        self._started.discard(node)
        self._paused.discard(node)
        self.brokers[node].kill()

    def stop(self, node: int) -> None:
        """Sends SIGTERM, and raises unless the broker exits cleanly."""
        self._started.discard(node)
        self.brokers[node].stop()

    def pause(self, node: int) -> None:
        """Sends SIGSTOP: the broker's connections stay open, and nothing answers on them."""
        pid = self.brokers[node].pid
        os.kill(pid, signal.SIGSTOP)
        os.waitid(os.P_PID, pid, os.WSTOPPED | os.WEXITED | os.WNOWAIT)
        self._paused.add(node)

    def resume(self, node: int) -> None:
        os.kill(self.brokers[node].pid, signal.SIGCONT)
        self._paused.discard(node)

    @contextmanager
    def paused(self, node: int) -> Iterator[None]:
        self.pause(node)
        try:
            yield
        finally:
            self.resume(node)

    def heal(self) -> None:
        """Brings every broker back, and waits until every replica is in sync."""
        for node in sorted(self._paused):
            self.resume(node)
        self.start()
        self.wait_until_in_sync()

    def close(self) -> None:
        for node in self.brokers:
            self.kill(node)

    def view(self, topics: Sequence[str] | None = None) -> View:
        return self._view_at(self.serving[0], topics)

    def _view_at(self, node: int, topics: Sequence[str] | None) -> View:
        port, login = self.brokers[node].admin_door
        return view_from(port, topics, login)

    def partition(self, topic: str, index: int = 0) -> Partition:
        return self.view([topic]).topics[topic][index]

    def wait_for(self, holds: Callable[[View], bool], what: str, topics: Sequence[str] | None = None) -> View:
        """Waits until every serving broker knows `topics` and has a view that `holds`. Returns one of those."""
        view: View | None = None

        def agreed() -> View | None:
            nonlocal view
            for node in self.serving:
                view = self._view_at(node, topics)
                if not (view.topics.keys() >= set(topics or ()) and holds(view)):
                    return None
            return view

        try:
            return wait_until(agreed, what, interval=POLL_SECONDS)
        except TimeoutError as failure:
            failure.add_note(f"Last seen: {str(view)[:2000]}")
            raise

    def wait_for_partition(self, topic: str, holds: Callable[[Partition], bool], what: str) -> Partition:
        """Waits on the topic's first partition."""
        return self.wait_for(lambda view: holds(view.topics[topic][0]), f"{what} in {topic}", [topic]).topics[topic][0]

    def leader(self, topic: str, index: int = 0) -> int:
        """Waits until a serving broker leads the partition."""
        view = self.wait_for(lambda v: v.topics[topic][index].leader in self.serving, f"a leader of {topic}", [topic])
        return view.topics[topic][index].leader

    def controller(self) -> int:
        """Waits until a serving broker is the controller."""
        return wait_until(
            lambda: node if (node := self._claimed_controller()) in self.serving else None,
            "a controller",
            interval=POLL_SECONDS,
        )

    def wait_until_in_sync(self, *topics: str) -> None:
        """Waits until every partition of the given topics, or of all, has a leader and a full ISR."""
        self.wait_for(
            lambda view: all(partition.in_sync for topic in view.topics.values() for partition in topic),
            f"full ISRs in {', '.join(topics) or 'every topic'}",
            topics or None,
        )

    def __enter__(self) -> Self:
        try:
            return self.start()
        except BaseException:
            self.close()
            raise

    def __exit__(self, *_: object) -> None:
        self.close()
