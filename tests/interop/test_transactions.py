"""Transactions, request by request, in both protocols."""

import struct
from concurrent.futures import ThreadPoolExecutor

import pytest
from kafka.record import MemoryRecords

from harness import wait_until
from support.batches import batch
from support.client import Topic, fetch_request, fetched
from support.transactions import (
    PROTOCOLS,
    READ_COMMITTED,
    Transactor,
    committed_in,
    describe_producers,
    read_committed,
    settled,
    stable_offset,
    write_marker,
)
from support.wire import Error


@pytest.fixture
def older(client, name):
    return Transactor(client, name, "older").started()


@pytest.fixture
def newer(client, name):
    return Transactor(client, name, "kip-890").started()


@pytest.fixture(params=PROTOCOLS)
def either(request, client, name):
    return Transactor(client, name, request.param).started()


@pytest.fixture
def too_late_to_commit(pytestconfig):
    """The answer to a KIP-890 commit of what was aborted. Kafka 4.4 still gives the fatal code (KAFKA-20785)."""
    return Error.INVALID_TXN_STATE if pytestconfig.getoption("--broker") == "kafka" else Error.PRODUCER_FENCED


def stable_commit(client, group, topic):
    topics = [{"name": topic.name, "partition_indexes": [0]}]
    return client.call("OffsetFetch", 7, group_id=group, topics=topics, require_stable=True).topics[0].partitions[0]


def test_the_newer_protocol_is_announced_as_a_feature(client):
    answer = client.call("ApiVersions", 4, client_software_name="a", client_software_version="1")
    assert answer.finalized_features_epoch >= 0
    assert {each.name: each.max_version_level for each in answer.finalized_features}["transaction.version"] == 2
    assert ("transaction.version", 0, 2) in [(f.name, f.min_version, f.max_version) for f in answer.supported_features]


class TestOutcomes:
    def test_only_committed_records_are_read_in_every_partition(self, either, client, name):
        topic = client.create_topic(name, 3)
        for value, commits in ((b"first", True), (b"undone", False), (b"last", True)):
            for partition in range(3):
                either.write(topic, value, partition=partition)
            assert either.end(commits) == Error.NONE
        either.wait_for_state("CompleteCommit")
        assert [read_committed(client, topic, partition) for partition in range(3)] == [[b"first", b"last"]] * 3
        assert client.end_offset(topic) == 6

    def test_an_open_transaction_holds_back_all_that_follows(self, either, client, topic):
        client.append(topic, batch(b"before"))
        either.write(topic, b"inside")
        client.append(topic, batch(b"after"))
        assert (stable_offset(client, topic), read_committed(client, topic)) == (1, [b"before"])
        either.finish(True)
        assert (stable_offset(client, topic), read_committed(client, topic)) == (4, [b"before", b"inside", b"after"])

    def test_a_marker_wakes_a_waiting_reader(self, either, connect, topic):
        either.write(topic, b"v")
        reader = connect()
        reader.send("Fetch", **fetch_request(topic, {0: 0}, isolation_level=READ_COMMITTED, max_wait_ms=300_000))
        either.finish(True)
        assert committed_in(fetched(reader.receive())[0]) == ([b"v"], 2)

    def test_offsets_count_only_once_committed(self, either, client, topic, name):
        either.write_offset(name, topic, 5)
        assert client.committed(name, topic).committed_offset == -1
        assert stable_commit(client, name, topic).error_code == Error.UNSTABLE_OFFSET_COMMIT
        either.finish(True)
        either.write_offset(name, topic, 8)
        either.write_offset(name, topic, 9)
        either.finish(False)
        stable = stable_commit(client, name, topic)
        assert (stable.error_code, stable.committed_offset) == (Error.NONE, 5)

    def test_pipelined_batches_keep_their_order_through_the_check(self, either, client, topic):
        if not either.bumps:
            either.add_partitions(topic)
        values = [b"%d" % number for number in range(5)]
        for sequence, value in enumerate(values):
            client.send("Produce", either.versions["Produce"], **either.produce_fields(topic, value, sequence=sequence))
        assert [client.receive().responses[0].partition_responses[0].base_offset for _ in values] == [0, 1, 2, 3, 4]
        either.finish(True)
        assert read_committed(client, topic) == values

    def test_a_deleted_topic_does_not_keep_a_transaction_from_ending(self, either, client, topic, name):
        doomed = client.create_topic(name)
        either.write(doomed, b"lost")
        either.write(topic, b"kept")
        client.delete_topic(name)
        either.finish(True)
        assert read_committed(client, topic) == [b"kept"]

    def test_open_transactions_and_pending_offsets_survive_a_kill(self, start_broker, connect):
        broker = start_broker({"transaction.state.log.num.partitions": 2, "offsets.topic.num.partitions": 2})
        client = connect(broker)
        topic = client.create_topic("orders")
        transactors = [Transactor(client, protocol, protocol).started() for protocol in PROTOCOLS]
        for each in transactors:
            each.write(topic, b"undone")
            each.write_offset(each.id, topic, 3)
            each.finish(False)
            each.write(topic, each.id.encode())
            each.write_offset(each.id, topic, 7)
        broker.kill()
        broker.start()
        client = connect(broker)
        client.wait_until_served(topic)
        assert read_committed(client, topic) == []
        for each in transactors:
            each.client = client
            client.wait_for_coordinator(each.id)
            assert stable_commit(client, each.id, topic).error_code == Error.UNSTABLE_OFFSET_COMMIT
            each.write_offset(each.id, topic, 8)
            each.finish(True)
            assert stable_commit(client, each.id, topic).committed_offset == 8
        assert read_committed(client, topic) == [b"older", b"kip-890"]


class TestRefusals:
    def test_a_new_instance_aborts_and_fences_the_old(self, either, client, topic, name):
        either.write(topic, b"old")
        successor = Transactor(client, name).started()
        assert successor.producer[0] == either.producer[0]
        assert successor.producer[1] > either.producer[1]
        successor.write(topic, b"new")
        assert either.produce(topic, b"late") == Error.INVALID_PRODUCER_EPOCH
        assert [either.end(True), either.end(False)] == [Error.PRODUCER_FENCED] * 2
        successor.finish(True)
        assert read_committed(client, topic) == [b"new"]

    def test_trap_43_fencing_codes_depend_on_the_version(self, older, client, topic, name):
        client.wait_for_coordinator(name)
        stale = older.producer
        older.started().started()
        old, new = Error.INVALID_PRODUCER_EPOCH, Error.PRODUCER_FENCED
        assert [older.init(version, stale) for version in (3, 4, 5)] == [old, new, new]
        assert [older.add_partitions(topic, [0], version, stale)[0] for version in range(4)] == [old] * 2 + [new] * 2
        assert [older.add_offsets(name, version, stale) for version in range(5)] == [old] * 2 + [new] * 3
        assert [older.end(False, version, stale) for version in range(6)] == [old] * 2 + [new] * 4
        assert {older.produce(topic, b"v", 0, version, stale) for version in range(3, 14)} == {old}
        assert {older.commit_offset(name, topic, 1, version, stale) for version in range(6)} == {old}
        assert (older.describe().transaction_state, client.end_offset(topic)) == ("Empty", 0)

    @pytest.mark.parametrize("known_id", [True, False])
    def test_an_unknown_producer_changes_nothing(self, known_id, either, client, topic, name):
        client.wait_for_coordinator(name)
        stranger = Transactor(client, name if known_id else f"{name}-unknown", "kip-890" if either.bumps else "older")
        stranger.producer = (either.producer[0] + 10**9, 0)
        assert {
            *stranger.add_partitions(topic),
            stranger.add_offsets(name),
            stranger.produce(topic, b"v"),
            stranger.commit_offset(name, topic, 1),
            stranger.end(True),
        } == {Error.INVALID_PRODUCER_ID_MAPPING}
        assert (either.describe().transaction_state, client.end_offset(topic)) == ("Empty", 0)

    @pytest.mark.millrace_only
    def test_a_fenced_producer_cannot_abort_its_successor_by_starting_again(self, newer, client, topic, name):
        successor = Transactor(client, name).started()
        successor.write(topic, b"v")
        assert newer.init(as_of=newer.producer) == Error.PRODUCER_FENCED
        successor.finish(True)

    def test_unknown_partitions_keep_all_from_being_added(self, older, topic):
        assert older.add_partitions(topic, [0, 1]) == [Error.OPERATION_NOT_ATTEMPTED, Error.UNKNOWN_TOPIC_OR_PARTITION]
        assert older.add_partitions(Topic("absent")) == [Error.UNKNOWN_TOPIC_OR_PARTITION]
        assert older.describe().transaction_state == "Empty"

    def test_ending_what_is_not_open(self, either, topic, too_late_to_commit):
        assert either.end(True) == Error.INVALID_TXN_STATE
        assert either.end(False) == (Error.NONE if either.bumps else Error.INVALID_TXN_STATE)
        for commits in (True, False):
            either.write(topic, b"v")
            before = either.producer
            either.finish(commits)
            assert either.end(commits, as_of=before) == Error.NONE
            opposite = too_late_to_commit if either.bumps and not commits else Error.INVALID_TXN_STATE
            assert either.end(not commits, as_of=before) == opposite

    def test_a_transactional_batch_needs_a_transactional_id(self, newer, client, topic):
        fields = newer.produce_fields(topic, b"v") | {"transactional_id": None}
        answer = client.call("Produce", **fields).responses[0].partition_responses[0]
        assert answer.error_code == Error.TRANSACTIONAL_ID_AUTHORIZATION_FAILED

    def test_a_producer_cannot_write_around_its_open_transaction(self, either, client, topic):
        either.write(topic, b"inside")
        outside = batch(b"outside", producer=either.producer, sequence=1)
        assert client.produce(topic, outside).error_code == Error.INVALID_TXN_STATE
        either.finish(True)
        assert read_committed(client, topic) == [b"inside"]

    def test_each_epoch_of_the_newer_protocol_starts_at_sequence_zero(self, newer, client, topic):
        client.append(topic, batch(b"plain"))
        assert newer.produce(topic, b"v", sequence=1) == Error.OUT_OF_ORDER_SEQUENCE_NUMBER
        newer.write(topic, b"v")
        newer.finish(True)
        assert newer.produce(topic, b"v", sequence=1) == Error.OUT_OF_ORDER_SEQUENCE_NUMBER
        assert newer.produce(topic, b"v", sequence=0) == Error.NONE


class TestLateMessages:
    def test_rule_24_a_write_outside_the_transaction_is_refused(self, older, client, topic, name):
        client.wait_for_coordinator(name)
        state, abortable = Error.INVALID_TXN_STATE, Error.TRANSACTION_ABORTABLE
        assert [older.produce(topic, b"v", version=version) for version in (3, 10, 11)] == [state, state, abortable]
        assert [older.commit_offset(name, topic, 1, version) for version in (0, 3, 4)] == [state, state, abortable]
        older.write(topic, b"v")
        older.finish(False)
        assert older.produce(topic, b"late") == state
        assert stable_offset(client, topic) == client.end_offset(topic) == 2

    def test_rule_24_produce_end_and_marker_replayed_into_the_next_transaction(self, newer, client, topic):
        newer.write(topic, b"undone")
        first = newer.producer
        newer.finish(False)
        assert newer.producer == (first[0], first[1] + 1)
        newer.write(topic, b"kept")
        [known] = describe_producers(client, topic).active_producers

        assert newer.produce(topic, b"late", as_of=first, sequence=1) == Error.INVALID_PRODUCER_EPOCH
        assert newer.end(False, as_of=first) == Error.PRODUCER_FENCED
        replayed = write_marker(client, topic, newer.producer, False, known.coordinator_epoch, transaction_version=2)
        assert replayed == Error.INVALID_PRODUCER_EPOCH
        newer.finish(True)
        assert read_committed(client, topic) == [b"kept"]

    def test_rule_24_markers_are_fenced_by_coordinator_epoch(self, client, topic):
        producer = client.new_producer()
        assert write_marker(client, topic, producer, True, coordinator_epoch=5) == Error.NONE
        assert write_marker(client, topic, producer, False, coordinator_epoch=4) == Error.TRANSACTION_COORDINATOR_FENCED
        assert client.end_offset(topic) == 1

    def test_rule_26_no_fetch_that_races_an_abort_shows_its_records(self, newer, connect, topic):
        def abort_many_then_commit():
            for _ in range(150):
                newer.write(topic, b"undone")
                assert newer.end(False) == Error.NONE
            newer.write(topic, b"kept")
            newer.finish(True)

        reader, values, offset = connect(), [], 0
        with ThreadPoolExecutor(1) as pool:
            writing = pool.submit(abort_many_then_commit)
            while not values and not (writing.done() and writing.exception()):
                read = reader.fetch(topic, offset, isolation_level=READ_COMMITTED, max_wait_ms=20)
                values, offset = committed_in(read, offset)
                assert offset <= read.last_stable_offset <= read.high_watermark
            writing.result()
        assert values == [b"kept"]


class TestClientExpectations:
    def test_trap_41_markers_have_kafkas_bytes(self, older, client, topic):
        for commits in (False, True):
            older.write(topic, b"v")
            older.finish(commits)
        [known] = describe_producers(client, topic).active_producers
        markers = [each for each in MemoryRecords(bytes(client.fetch(topic, 0).records)) if each.is_control_batch]
        headers = {(m.attributes, m.producer_id, m.producer_epoch, m.base_sequence) for m in markers}
        assert headers == {(0x30, *older.producer, -1)}
        value = struct.pack(">hi", 0, known.coordinator_epoch)
        assert [(r.key, r.value) for m in markers for r in m] == [(b"\0\0\0\0", value), (b"\0\0\0\1", value)]

    def test_trap_42_aborted_transactions_are_listed_only_when_asked_for(self, client, topic, name):
        self.abort_nested(client, topic, name)
        assert not client.fetch(topic, 0).aborted_transactions
        listed = client.fetch(topic, 0, isolation_level=READ_COMMITTED).aborted_transactions
        assert sorted(each.first_offset for each in listed) == [0, 1]

    @pytest.mark.millrace_only
    def test_trap_42_aborted_transactions_are_sorted_by_first_offset(self, client, topic, name):
        self.abort_nested(client, topic, name)
        listed = client.fetch(topic, 0, isolation_level=READ_COMMITTED).aborted_transactions
        assert [each.first_offset for each in listed] == [0, 1]

    @staticmethod
    def abort_nested(client, topic, name):
        outer, inner = (Transactor(client, f"{name}-{which}").started() for which in ("outer", "inner"))
        outer.write(topic, b"outer")
        inner.write(topic, b"inner")
        inner.finish(False)
        outer.finish(False)

    def test_trap_44_epochs_start_at_zero_and_a_commit_can_be_repeated_elsewhere(self, either, connect, client, topic):
        assert either.producer[1] == 0
        either.write(topic, b"v")
        saved = either.producer
        for _ in range(2):
            either.client = connect()
            assert either.end(True, as_of=saved) == Error.NONE
        assert either.started().producer[1] > 0
        assert read_committed(client, topic) == [b"v"]

    def test_trap_45_a_timeout_over_the_cap_is_refused_and_never_shortened(self, client, name):
        for timeout_ms in (3_600_000, 0, -1):
            assert Transactor(client, name, timeout_ms=timeout_ms).init() == Error.INVALID_TRANSACTION_TIMEOUT
        assert Transactor(client, name, timeout_ms=900_000).started().describe().transaction_timeout_ms == 900_000

    def test_a_producer_may_bump_its_own_epoch_and_repeat_that(self, older):
        first = older.producer
        for _ in range(2):
            assert older.init(as_of=first) == Error.NONE
            assert older.producer == (first[0], first[1] + 1)


@pytest.mark.millrace_only
def test_a_request_holds_the_transactional_batches_of_one_producer(newer, client, name):
    topic = client.create_topic(name, 3)
    producer_id, epoch = newer.producer
    fields = newer.produce_fields(topic, b"own")
    for partition, other in ((1, (producer_id + 1, epoch)), (2, (producer_id, epoch + 1))):
        more = newer.produce_fields(topic, b"other", partition, as_of=other)
        fields["topic_data"][0]["partition_data"] += more["topic_data"][0]["partition_data"]
    answers = client.call("Produce", 13, **fields).responses[0].partition_responses
    assert [each.error_code for each in answers[1:]] == [
        Error.INVALID_PRODUCER_ID_MAPPING,
        Error.INVALID_PRODUCER_EPOCH,
    ]
    assert all("one producer id and epoch" in each.error_message for each in answers[1:])


def test_timeouts_expiry_and_their_settings(start_broker, connect, too_late_to_commit):
    settings = {
        "transaction.max.timeout.ms": 3_600_000,
        "transactional.id.expiration.ms": 4000,
        "transaction.state.log.num.partitions": 2,
        "transaction.partition.verification.enable": False,
        "transaction.abort.timed.out.transaction.cleanup.interval.ms": 100,
        "transaction.remove.expired.transaction.cleanup.interval.ms": 100,
    }
    client = connect(start_broker(settings))
    topic = client.create_topic("orders")
    idle = Transactor(client, "idle", "older", timeout_ms=3_600_000).started()
    slow = Transactor(client, "slow", timeout_ms=500).started()
    slow.write(topic, b"undone")
    slow.wait_for_state("CompleteAbort")
    assert (stable_offset(client, topic), read_committed(client, topic)) == (2, [])
    assert slow.produce(topic, b"late") == Error.INVALID_PRODUCER_EPOCH
    assert slow.end(True) == too_late_to_commit
    assert slow.end(False) == Error.NONE
    assert slow.add_partitions(topic) == [Error.NONE]

    wait_until(lambda: idle.describe().error_code == Error.TRANSACTIONAL_ID_NOT_FOUND, "the id to expire")
    assert idle.add_partitions(topic) == [Error.INVALID_PRODUCER_ID_MAPPING]
    assert idle.produce(topic, b"not verified") == Error.NONE
    expired = idle.producer
    assert idle.started().producer[0] != expired[0]


def test_the_state_topic_follows_its_settings_and_is_loaded_after_compaction(start_broker, connect):
    settings = {"num.partitions": 1, "replication.factor": 1, "min.isr": 1, "segment.bytes": 1 << 20}
    broker = start_broker({f"transaction.state.log.{key}": value for key, value in settings.items()})
    client = connect(broker)
    topic, states = client.create_topic("orders"), Topic("__transaction_state")
    patient = Transactor(client, "patient").started()
    patient.write(topic, b"kept")
    configs = client.describe_configs(states.name)
    shown = [configs[key].value for key in ("cleanup.policy", "min.insync.replicas", "segment.bytes")]
    assert (len(client.describe_topic(states.name).partitions), shown) == (1, ["compact", "1", "1048576"])

    # Its long name makes a few transactions fill several segments.
    busy = Transactor(client, "b" * 30_000).started()
    for _ in range(40):
        busy.write(topic, b"undone")
        assert busy.end(False) == Error.NONE

    def first_offsets():
        read = client.fetch(states, 0, version=12)
        return [record.offset for stored in MemoryRecords(bytes(read.records)) for record in stored]

    wait_until(lambda: (kept := first_offsets()) and kept[0] == 1 and 2 not in kept, "old states to be removed")
    broker.kill()
    broker.start()
    patient.client = busy.client = client = connect(broker)
    client.wait_until_served(topic)
    assert busy.describe().producer_epoch == 40
    busy.wait_for_state("CompleteAbort")
    patient.finish(True)
    assert read_committed(client, topic) == [b"kept"]


class TestInspection:
    def test_describe_transactions(self, either, client, topic, name):
        either.write(topic, b"v")
        ongoing = either.describe()
        assert (ongoing.transaction_state, ongoing.producer_id, ongoing.producer_epoch) == ("Ongoing", *either.producer)
        assert [(each.topic, each.partitions) for each in ongoing.topics] == [(topic.name, [0])]
        either.finish(True)
        complete = either.describe()
        assert (complete.topics, complete.transaction_start_time_ms) == ([], ongoing.transaction_start_time_ms)
        assert Transactor(client, f"{name}-unknown").describe().error_code == Error.TRANSACTIONAL_ID_NOT_FOUND

    def test_list_transactions(self, client, topic, name):
        idle, busy = (Transactor(client, f"{name}-{which}").started() for which in ("idle", "busy"))
        busy.write(topic, b"v")

        def ask(**filters):
            filters = {"state_filters": [], "producer_id_filters": [], "duration_filter": -1} | filters
            return settled(lambda: client.call("ListTransactions", **{"transactional_id_pattern": None} | filters))

        def listed(**filters):
            return {each.transactional_id for each in ask(**filters).transaction_states} & {idle.id, busy.id}

        assert listed() == {idle.id, busy.id}
        assert listed(state_filters=["Ongoing", "Dead"]) == {busy.id}
        assert listed(state_filters=["ongoing"]) == set()
        assert ask(state_filters=["ongoing", "Dead"]).unknown_state_filters == ["ongoing"]
        assert listed(producer_id_filters=[idle.producer[0]]) == {idle.id}
        assert listed(duration_filter=3_600_000) == {idle.id}
        assert listed(transactional_id_pattern=".*-bu.y") == {busy.id}
        assert listed(transactional_id_pattern="busy") == set()
        assert ask(transactional_id_pattern="(").error_code == Error.INVALID_REGULAR_EXPRESSION

    def test_describe_producers(self, older, client, topic):
        client.append(topic, batch(b"plain"))
        older.write(topic, b"one", b"two")
        [known] = describe_producers(client, topic).active_producers
        assert (known.producer_id, known.producer_epoch) == older.producer
        assert (known.last_sequence, known.coordinator_epoch, known.current_txn_start_offset) == (1, -1, 1)
        older.finish(True)
        [known] = describe_producers(client, topic).active_producers
        assert (known.last_sequence, known.coordinator_epoch, known.current_txn_start_offset) == (1, 0, -1)
        assert describe_producers(client, topic, 1).error_code == Error.UNKNOWN_TOPIC_OR_PARTITION

    @pytest.mark.parametrize("version", [4, 5])
    def test_brokers_verify_and_add_in_batches(self, version, older, client, name):
        topic = client.create_topic(name, 2)
        other = Transactor(client, f"{name}-other").started()
        older.add_partitions(topic, [0])
        topics = [{"name": name, "partitions": [0, 1]}]
        asked = [each.fields(None) | {"verify_only": each is older, "topics": topics} for each in (older, other)]
        codes = {
            (result.transactional_id, partition.partition_index): partition.partition_error_code
            for result in client.call("AddPartitionsToTxn", version, transactions=asked).results_by_transaction
            for partition in result.topic_results[0].results_by_partition
        }
        assert codes == {(name, 0): 0, (name, 1): Error.TRANSACTION_ABORTABLE, (other.id, 0): 0, (other.id, 1): 0}
        assert [sorted(each.describe().topics[0].partitions) for each in (older, other)] == [[0], [0, 1]]
