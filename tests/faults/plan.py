"""Turns a seed into faults: which, on whom, when and for how long. Nothing that the cluster does changes the plan."""

import random
from collections import defaultdict
from collections.abc import Sequence
from enum import StrEnum
from typing import NamedTuple

BROKERS = ("broker-1", "broker-2", "broker-3", "broker-4")
ZOOKEEPERS = ("zookeeper-1", "zookeeper-2", "zookeeper-3")
SERVERS = BROKERS + ZOOKEEPERS
# The end of a link at which all clients are.
CLIENTS = "clients"
READERS = ("committed-reader", "uncommitted-reader")
WRITERS = ("writer-1", "writer-java", "trader-1", "trader-2", "trader-java", "prober")
PROCESSORS = ("classic-1", "classic-2", "consumer-1", "consumer-2")

ROUND_FAULTS = 30
# A leak shows only in a process that lives. So one broker is spared for over an hour, but for the first round of it.
STINT_ROUNDS = 40


class Action(StrEnum):
    KILL = "kill"
    STOP = "stop"
    PAUSE = "pause"
    WIPE = "wipe"
    FILL = "fill"
    EXHAUST = "exhaust"
    CUT_ONE_WAY = "cut one way"
    CUT_BOTH_WAYS = "cut both ways"


ON_DISKS = (Action.FILL, Action.EXHAUST)
ON_LINKS = (Action.CUT_ONE_WAY, Action.CUT_BOTH_WAYS)
ENDINGS = (Action.KILL, Action.STOP, Action.WIPE)

# Each kind's action, and its weight once every kind has had a turn. A round has one wipe: acks=-1 survives the loss
# of min ISR - 1 disks, and only the end of a round makes sure that the cluster is whole again.
KINDS = {
    "kill-broker": (Action.KILL, 6),
    "kill-brokers": (Action.KILL, 1),
    "stop-broker": (Action.STOP, 2),
    "pause-broker": (Action.PAUSE, 4),
    "wipe-broker": (Action.WIPE, 0),
    "fill-disk": (Action.FILL, 1),
    "exhaust-disk": (Action.EXHAUST, 1),
    "kill-zookeeper": (Action.KILL, 1),
    "kill-zookeepers": (Action.KILL, 0),
    "stop-zookeeper": (Action.STOP, 0),
    "pause-zookeeper": (Action.PAUSE, 1),
    "cut-link-one-way": (Action.CUT_ONE_WAY, 2),
    "cut-link": (Action.CUT_BOTH_WAYS, 2),
    "isolate-one-way": (Action.CUT_ONE_WAY, 2),
    "isolate": (Action.CUT_BOTH_WAYS, 3),
    "split": (Action.CUT_BOTH_WAYS, 1),
    "cut-clients-one-way": (Action.CUT_ONE_WAY, 2),
    "kill-client": (Action.KILL, 2),
    "pause-client": (Action.PAUSE, 2),
}


class Fault(NamedTuple):
    """Times are seconds into the round. A cut drops what `targets` send to `others`."""

    kind: str
    start: float
    end: float
    targets: tuple[str, ...]
    others: tuple[str, ...] = ()

    @property
    def action(self) -> Action:
        return KINDS[self.kind][0]

    def __str__(self) -> str:
        arrow = {Action.CUT_ONE_WAY: " -> ", Action.CUT_BOTH_WAYS: " <-> "}.get(self.action, "")
        return f"{self.kind} {','.join(self.targets)}{arrow}{','.join(self.others)} for {self.end - self.start:.1f} s"


def spared_in(seed: int, round_number: int) -> str | None:
    stint, place = divmod(round_number - 1, STINT_ROUNDS)
    return BROKERS[(seed + stint) % len(BROKERS)] if place else None


def _sides(kind: str, choices: random.Random) -> tuple[Sequence[str], Sequence[str]]:
    broker = choices.choice(BROKERS)
    if kind == "split":
        side = choices.sample(BROKERS, 2) + choices.sample(ZOOKEEPERS, choices.randint(1, 2))
    elif kind.startswith("isolate"):
        side = [broker if choices.random() < 0.8 else choices.choice(ZOOKEEPERS)]
    elif kind == "cut-clients-one-way":
        return [broker], [CLIENTS]
    else:
        peers = [[other] for other in BROKERS if other != broker]
        return [broker], choices.choice([*peers, list(ZOOKEEPERS)])
    return side, [server for server in SERVERS if server not in side]


def _victims(kind: str, choices: random.Random, brokers: Sequence[str]) -> Sequence[str]:
    if kind == "kill-brokers":
        return choices.sample(brokers, choices.choice([2, len(brokers)]))
    if kind == "kill-zookeepers":
        return choices.sample(ZOOKEEPERS, choices.randint(2, 3))
    if kind.endswith("client"):
        return [choices.choice(READERS + WRITERS + PROCESSORS * 2)]
    return [choices.choice(ZOOKEEPERS if kind.endswith("zookeeper") else brokers)]


def plan_round(seed: int, round_number: int, without: Sequence[Action] = ()) -> list[Fault]:
    """Faults overlap, but never two on one process or two on one disk. They are in the order of their starts."""
    choices = random.Random(f"{seed}/{round_number}")
    weights = {kind: weight for kind, (action, weight) in KINDS.items() if action not in without}
    kinds = choices.sample(list(weights), len(weights))
    kinds += choices.choices(list(weights), list(weights.values()), k=ROUND_FAULTS - len(kinds))
    spared, wiped = spared_in(seed, round_number), None
    busy_until: dict[tuple[str, str], float] = defaultdict(float)
    faults, now = [], 0.0
    for kind in kinds:
        action = KINDS[kind][0]
        if action in ON_LINKS:
            targets, others = choices.sample(_sides(kind, choices), 2)
            needs = []
        else:
            # A broker cannot begin an empty folder on a full disk, and there is no telling when it will get to that.
            exempt = spared if action in ENDINGS else wiped if action in ON_DISKS else None
            targets, others = _victims(kind, choices, [broker for broker in BROKERS if broker != exempt]), []
            parts = ["disk"] if action in ON_DISKS else ["disk", "process"] if action == Action.WIPE else ["process"]
            needs = [(target, part) for target in targets for part in parts]
        wiped = targets[0] if action == Action.WIPE else wiped
        now = max([now, *(busy_until[need] for need in needs)])
        # Either within a broker's session of 3 s, which races the return against the failover, or well past it.
        end = now + (choices.uniform(0.05, 2) if choices.random() < 0.4 else choices.uniform(3, 8))
        busy_until |= dict.fromkeys(needs, end + 0.1)
        faults.append(Fault(kind, now, end, tuple(sorted(targets)), tuple(sorted(others))))
        now += choices.uniform(0.05, 1.5) if choices.random() < 0.4 else choices.uniform(2, 7)
    return faults
