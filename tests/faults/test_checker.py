"""Feeds the checker each anomaly, and the legal histories that come closest to one."""

import os

import pytest

from faults import cluster
from faults.checker import check
from faults.health import ABOVE_FRESH, MIB, Usage, crashes_in, growth, usage_of
from faults.history import (
    Ack,
    Committed,
    Committing,
    Failed,
    History,
    Moved,
    Poll,
    Recorder,
    Replica,
    Seek,
    Send,
    Stored,
)
from faults.sandbox import Loopback
from faults.topics import RETENTION_SECONDS

INPUT, LEDGER, RECENT, TABLE, COPY = (f"{kind}.1-0" for kind in ("input", "ledger", "recent", "table", "classic"))
LATE = RETENTION_SECONDS + 1


def sent(write, partition=LEDGER, **fields):
    return Send(write, "writer", partition, 0, **fields)


def acked(write, offset, partition=LEDGER, **fields):
    return [sent(write, partition, **fields), Ack(write, offset)]


def committed(transaction):
    return [Committing(transaction, 1), Committed(transaction)]


def polled(write, offset, partition=LEDGER, client="reader", time=2, **fields):
    return Poll(client, partition, offset, write, time, **fields)


def replica(*records, partition=LEDGER, broker=1, start=0, stable=10, end=10, time=3):
    return Replica(partition, broker, start, stable, end, time, [Stored(*record) for record in records])


def found(events, *replicas, readers=(), positions=None):
    return {anomaly.kind for anomaly in check(History(events), replicas, readers, positions or {})}


AB = [*acked("a", 0, session="s"), *acked("b", 1, session="s")]
HAS_AB = replica((0, "a"), (1, "b"))
ABORTED = Stored(0, "a", aborted=True)


def test_a_sound_history_passes():
    events = [*AB, Seek("reader", LEDGER, 0), polled("a", 0), polled("b", 1)]
    assert found(events, HAS_AB, HAS_AB._replace(broker=2), readers=["reader"]) == set()


def test_duplicate():
    assert found(AB, replica((0, "a"), (1, "b"), (2, "b"))) == {"duplicate"}
    assert found([*AB, polled("b", 5)], HAS_AB) == {"duplicate"}


def test_two_writes_at_one_offset():
    assert "inconsistent-offsets" in found([*AB, *acked("c", 1)], HAS_AB)
    assert "inconsistent-offsets" in found([*AB, sent("c"), polled("c", 1)], HAS_AB)


def test_an_error_with_an_offset():
    assert found([sent("a"), Failed("a", "error 7", False, 0)], replica()) == {"inconsistent-offsets"}


def test_a_write_that_nobody_sent_there():
    assert found([], replica((0, "a"))) == {"foreign-write"}
    assert "foreign-write" in found([sent("a", INPUT)], replica((0, "a")))


@pytest.mark.parametrize(("session", "expected"), [("s", {"nonmonotonic-send"}), (None, set())])
def test_reordering(session, expected):
    assert found([sent("a", session=session), sent("b", session=session)], replica((0, "b"), (1, "a"))) == expected


def test_a_write_that_one_replica_lost():
    assert found(AB, HAS_AB, replica((0, "a"), broker=2)) == {"lost-write", "replicas-differ"}


def test_a_write_that_all_replicas_lost():
    assert found(AB, replica((0, "a"))) == {"lost-write"}
    assert found(acked("a", None), replica()) == {"lost-write"}
    assert found(AB, replica((1, "b"), start=1, time=LATE)) == {"lost-write"}
    assert found(AB) == {"lost-write"}


def test_a_write_without_an_answer_may_be_lost_until_it_is_read():
    assert found([sent("a")], replica()) == set()
    assert found([sent("a"), polled("a", 0, read_committed=False)], replica()) == {"lost-write"}


def test_unseen():
    assert found([*AB, polled("a", 0)], HAS_AB, readers=["reader"]) == {"unseen"}


@pytest.mark.parametrize(("definite", "expected"), [(True, {"G1a"}), (False, set())])
def test_an_error_on_a_write_that_was_stored(definite, expected):
    assert found([sent("a"), Failed("a", "error", definite)], replica((0, "a"))) == expected


def test_aborted_read():
    events = acked("a", 0, transaction="t")
    assert found([*events, polled("a", 0)], replica(ABORTED)) == {"G1a"}
    assert found(events, replica((0, "a"))) == {"G1a"}
    assert found([*events, polled("a", 0, read_committed=False)], replica(ABORTED), readers=["other"]) == set()


def test_a_read_before_the_commit():
    events = [*acked("a", 0, transaction="t"), *committed("t"), polled("a", 0, time=0.5)]
    assert found(events, replica((0, "a"))) == {"dirty-read"}


def test_circular_information_flow():
    writes = [*acked("a", 0, transaction="t"), *acked("b", 1, transaction="u"), *committed("t"), *committed("u")]
    t_reads_u, u_reads_t = polled("b", 1, client="x", transaction="t"), polled("a", 0, client="y", transaction="u")
    assert found([*writes, u_reads_t], HAS_AB) == set()
    assert found([*writes, u_reads_t, t_reads_u], HAS_AB) == {"G1c"}


def test_transactions_may_interleave_their_writes():
    writes = [*acked("a", 0, transaction="t"), *acked("b", 1, transaction="u"), *acked("c", 2, transaction="t")]
    assert found([*writes, *committed("t"), *committed("u")], replica((0, "a"), (1, "b"), (2, "c"))) == set()


def test_a_commit_that_was_lost():
    assert found([*acked("a", 0, transaction="t"), *committed("t")], replica(ABORTED)) == {"lost-write"}


@pytest.mark.parametrize(("first", "second"), [(False, False), (True, True), (True, False)])
def test_a_commit_without_an_answer_is_all_or_nothing(first, second):
    events = [*acked("a", 0, transaction="t"), *acked("b", 0, INPUT, transaction="t"), Committing("t", 1)]
    replicas = replica(Stored(0, "a", aborted=first)), replica(Stored(0, "b", aborted=second), partition=INPUT)
    assert found(events, *replicas) == (set() if first == second else {"torn-transaction"})


@pytest.mark.parametrize(("transaction", "prefix"), [(None, ""), ("t", "int-")])
def test_polls_that_rewind_or_skip(transaction, prefix):
    events, stored = [*AB, *acked("c", 2)], replica((0, "a"), (1, "b"), (2, "c"))
    a, b, c = (polled(write, offset, transaction=transaction) for offset, write in enumerate("abc"))
    assert found([*events, a, b, a], stored) == {f"{prefix}nonmonotonic-poll"}
    assert found([*events, a, a], stored) == {f"{prefix}nonmonotonic-poll"}
    assert found([*events, a, c], stored) == {f"{prefix}poll-skip"}
    assert found([*events, a, b, Seek("reader", LEDGER, 0), a, Seek("reader", LEDGER, None), c], stored) == set()


def test_a_poll_that_skips_the_first_record():
    assert found([*AB, Seek("reader", LEDGER, 0), polled("b", 1)], HAS_AB) == {"poll-skip"}


@pytest.mark.parametrize(("read_committed", "expected"), [(True, set()), (False, {"poll-skip"})])
def test_only_a_committed_reader_skips_what_was_aborted(read_committed, expected):
    events = [*acked("a", 0, transaction="t"), *acked("b", 1), Seek("reader", LEDGER, 0)]
    assert found([*events, polled("b", 1, read_committed=read_committed)], replica(ABORTED, (1, "b"))) == expected


def test_retention_takes_only_what_is_old_and_below_the_start():
    events = acked("a", 0, RECENT)
    assert found(events, replica(partition=RECENT, start=1, time=LATE), readers=["reader"]) == set()
    assert found(events, replica(partition=RECENT, start=1)) == {"lost-write"}
    assert found(events, replica(partition=RECENT, time=LATE)) == {"lost-write"}


def test_compaction_keeps_the_newest_value():
    events = [*acked("a", 0, TABLE, key="k"), *acked("b", 1, TABLE, key="k")]
    compacted, whole = replica((1, "b", "k"), partition=TABLE), replica((0, "a", "k"), (1, "b", "k"), partition=TABLE)
    assert found(events, compacted, whole._replace(broker=2)) == set()
    assert found(events, replica((0, "a", "k"), partition=TABLE)) == {"lost-write"}
    assert found(events, replica(partition=TABLE)) == {"lost-write"}


def test_an_aborted_write_erases_nothing():
    for tombstone in (False, True):
        events = [*acked("a", 0, TABLE, key="k"), *acked("b", 1, TABLE, key="k", tombstone=tombstone, transaction="t")]
        assert found(events, replica((1, "b", "k", tombstone, True), partition=TABLE)) == {"lost-write"}


def test_a_tombstone_takes_only_what_came_before_it():
    events = [*acked("a", 0, TABLE, key="k"), *acked("b", 1, TABLE, key="k", tombstone=True)]
    assert found(events, replica(partition=TABLE)) == set()
    assert found(events, replica((0, "a", "k"), partition=TABLE)) == {"resurrected"}
    assert found([*events, *acked("c", 2, TABLE, key="k")], replica(partition=TABLE)) == {"lost-write"}


def test_replicas_that_differ():
    assert found([], replica(), replica(broker=2, stable=9, end=9)) == {"replicas-differ"}
    one, other = (replica((0, value, "k"), partition="__consumer_offsets-0", broker=ord(value)) for value in "xy")
    assert found([], one, other) == {"replicas-differ"}


def test_a_stable_offset_that_is_stuck():
    assert found([], replica(stable=4)) == {"stuck-stable-offset"}


@pytest.mark.parametrize(
    ("outcomes", "position", "expected"),
    [
        ([False, True], 1, set()),
        ([False], 0, set()),
        ([True, True], 1, {"duplicate"}),
        ([False], 1, {"lost-write"}),
    ],
)
def test_each_input_is_processed_once(outcomes, position, expected):
    events, copies = acked("a", 0, INPUT), []
    for offset, commits in enumerate(outcomes):
        events += acked(f"copy-{offset}", offset, COPY, transaction=f"t{offset}", source="a")
        events += committed(f"t{offset}") if commits else []
        copies.append(Stored(offset, f"copy-{offset}", aborted=not commits))
    replicas = replica((0, "a"), partition=INPUT), replica(*copies, partition=COPY)
    assert found(events, *replicas, positions={("classic", INPUT): position}) == expected


def test_the_history_is_read_back_by_whole_lines(tmp_path):
    events = [*AB, Failed("c", "error 6", True), *committed("t"), polled("a", 0), Moved(LEDGER, [1, 2, 3], 4)]
    path = tmp_path / "writer.001.history"
    record, history = Recorder(path), History()
    for event in events:
        record(event)
    whole = path.read_bytes()
    for size in (len(whole) // 2, len(whole) - 1, len(whole)):
        path.write_bytes(whole[:size])
        history.catch_up(tmp_path)
    assert {name: value for name, value in vars(history).items() if name[0] != "_"}.items() <= vars(
        History(events)
    ).items()


def test_no_progress(tmp_path, monkeypatch):
    def refuse():
        raise ConnectionRefusedError("nobody leads")

    monkeypatch.setattr(cluster, "PATIENCE", 0)
    idle = cluster.Cluster(tmp_path, Loopback())
    assert idle.attempt(lambda: 1, "a write") == 1
    with pytest.raises(cluster.AnomalyError) as raised:
        idle.attempt(refuse, "a write")
    assert [anomaly.kind for anomaly in raised.value.anomalies] == ["no-progress"]


def test_crashes_in_a_log():
    assert crashes_in("broker-1", "info    ready on x\nerror   cannot store a change to the metadata\n") == []
    for line in ("error   stopping on a broken invariant, which is a bug", "WARNING: ThreadSanitizer: data race"):
        assert [anomaly.kind for anomaly in crashes_in("broker-1", f"info    ready on x\n{line}\n")] == ["crash"]


@pytest.mark.parametrize(
    ("samples", "grows"),
    [
        ([(5, 40), (9, 70), (6, 45), (8, 60), (10, 80), (7, 50)], False),
        ([(4, 20), (8, 40), (13, 55), (14, 60), (14, 58), (15, 60)], False),
        ([(5 + 2 * step, 40) for step in range(6)], True),
        ([(5, 40 + 6 * step) for step in range(6)], True),
        ([(3 + ABOVE_FRESH.memory // MIB, 40)], True),
        ([(5, 21 + ABOVE_FRESH.descriptors)], True),
    ],
)
def test_growth(samples, grows):
    usages = [Usage(memory * MIB, descriptors) for memory, descriptors in samples]
    assert [anomaly.kind for anomaly in growth("broker-1", Usage(2 * MIB, 20), usages)] == ["growth"] * grows


def test_usage_follows_a_process():
    before = usage_of(os.getpid())
    ballast = b"x" * (64 * MIB)
    with open(os.devnull):
        during = usage_of(os.getpid())
    assert during.descriptors > before.descriptors
    assert during.memory > before.memory + len(ballast) // 2
