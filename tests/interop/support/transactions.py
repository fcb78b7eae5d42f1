"""A transactional producer made of raw requests, and a reader of committed records."""

import struct
from collections import Counter

from kafka.record import MemoryRecords

from harness import wait_until
from support.batches import batch
from support.client import LATEST, produce_request
from support.wire import Error

TRANSACTIONAL_FLAG = 0x10
READ_COMMITTED = 1
# The request versions of each protocol. In the newer, writes add their partition and each end bumps the epoch.
PROTOCOLS = {
    "older": {"Produce": 9, "EndTxn": 3, "TxnOffsetCommit": 3},
    "kip-890": {"Produce": 13, "EndTxn": 5, "TxnOffsetCommit": 5},
}
PASSING = {
    Error.COORDINATOR_LOAD_IN_PROGRESS,
    Error.COORDINATOR_NOT_AVAILABLE,
    Error.NOT_COORDINATOR,
    Error.CONCURRENT_TRANSACTIONS,
    Error.NOT_ENOUGH_REPLICAS,
}


def settled(ask, code=lambda answer: answer.error_code):
    """The first answer that is not one of those that a client retries."""
    return wait_until(lambda: [answer] if code(answer := ask()) not in PASSING else None, "a lasting answer")[0]


class Transactor:
    """Each request returns its error. `as_of` sends it with another producer id and epoch, and changes nothing here."""

    def __init__(self, client, transactional_id, protocol="kip-890", timeout_ms=60_000):
        self.client = client
        self.id = transactional_id
        self.versions = PROTOCOLS[protocol]
        self.bumps = protocol == "kip-890"
        self.timeout_ms = timeout_ms
        self.producer = (-1, -1)
        self.sequences = Counter()
        settled(lambda: client.call("FindCoordinator", 1, key=self.id, key_type=1))

    def started(self):
        assert self.init() == Error.NONE
        return self

    def fields(self, as_of):
        producer_id, epoch = as_of or self.producer
        return {"transactional_id": self.id, "producer_id": producer_id, "producer_epoch": epoch}

    def adopt(self, answer):
        self.producer = (answer.producer_id, answer.producer_epoch)
        self.sequences.clear()

    def init(self, version=5, as_of=(-1, -1)):
        fields = self.fields(as_of) | {"transaction_timeout_ms": self.timeout_ms}
        answer = settled(lambda: self.client.call("InitProducerId", version, **fields))
        if answer.error_code == Error.NONE:
            self.adopt(answer)
        return Error(answer.error_code)

    def add_partitions(self, topic, partitions=(0,), version=3, as_of=None):
        """Returns an error for each partition."""
        fields = self.fields(as_of) | {"topics": [{"name": topic.name, "partitions": list(partitions)}]}
        fields = {f"v3_and_below_{name}": value for name, value in fields.items()}

        def ask():
            [answer] = self.client.call("AddPartitionsToTxn", version, **fields).results_by_topic_v3_and_below
            errors = {each.partition_index: Error(each.partition_error_code) for each in answer.results_by_partition}
            return [errors[index] for index in partitions]

        return settled(ask, lambda errors: errors[0])

    def produce_fields(self, topic, value, partition=0, as_of=None, sequence=None):
        sequence = self.sequences[topic, partition] if sequence is None else sequence
        records = batch(value, producer=as_of or self.producer, sequence=sequence, attributes=TRANSACTIONAL_FLAG)
        return produce_request(topic, {partition: records}) | {"transactional_id": self.id}

    def produce(self, topic, value, partition=0, version=None, as_of=None, sequence=None):
        fields = self.produce_fields(topic, value, partition, as_of, sequence)
        version = version or self.versions["Produce"]
        answer = settled(lambda: self.client.call("Produce", version, **fields).responses[0].partition_responses[0])
        if answer.error_code == Error.NONE:
            self.sequences[topic, partition] += 1
        return Error(answer.error_code)

    def write(self, topic, *values, partition=0):
        """Must succeed."""
        if not self.bumps:
            assert self.add_partitions(topic, [partition]) == [Error.NONE]
        for value in values:
            assert self.produce(topic, value, partition) == Error.NONE

    def add_offsets(self, group, version=3, as_of=None):
        answer = settled(lambda: self.client.call("AddOffsetsToTxn", version, group_id=group, **self.fields(as_of)))
        return Error(answer.error_code)

    def commit_offset(self, group, topic, offset, version=None, as_of=None):
        committed = {"partition_index": 0, "committed_offset": offset, "committed_metadata": ""}
        fields = self.fields(as_of) | {"group_id": group, "topics": [{"name": topic.name, "partitions": [committed]}]}
        version = self.versions["TxnOffsetCommit"] if version is None else version
        answer = settled(lambda: self.client.call("TxnOffsetCommit", version, **fields).topics[0].partitions[0])
        return Error(answer.error_code)

    def write_offset(self, group, topic, offset):
        """Must succeed."""
        self.client.wait_for_coordinator(group)
        if not self.bumps:
            assert self.add_offsets(group) == Error.NONE
        assert self.commit_offset(group, topic, offset) == Error.NONE

    def end(self, commits, version=None, as_of=None):
        version = self.versions["EndTxn"] if version is None else version
        answer = settled(lambda: self.client.call("EndTxn", version, committed=commits, **self.fields(as_of)))
        if answer.error_code == Error.NONE and version >= 5 and as_of is None:
            self.adopt(answer)
        return Error(answer.error_code)

    def finish(self, commits):
        """Ends the transaction, and waits for its markers."""
        assert self.end(commits) == Error.NONE
        self.wait_for_state("CompleteCommit" if commits else "CompleteAbort")

    def describe(self):
        return settled(
            lambda: self.client.call("DescribeTransactions", transactional_ids=[self.id]).transaction_states[0]
        )

    def wait_for_state(self, state):
        wait_until(lambda: self.describe().transaction_state == state, f"{self.id} to be {state}")


def stable_offset(client, topic, partition=0):
    return client.list_offset(topic, LATEST, partition, isolation_level=READ_COMMITTED).offset


def committed_in(fetched, start=0):
    """What a consumer keeps of one partition of a read_committed Fetch, and where it goes on."""
    aborts = [(each.first_offset, each.producer_id) for each in fetched.aborted_transactions or ()]
    aborting, values = set(), []
    for stored in MemoryRecords(bytes(fetched.records)):
        start = stored.next_offset
        aborting |= {producer for first, producer in aborts if first < start}
        aborts = [(first, producer) for first, producer in aborts if first >= start]
        if stored.is_control_batch:
            if struct.unpack(">hh", next(iter(stored)).key)[1] == 0:
                aborting.discard(stored.producer_id)
        elif not (stored.is_transactional and stored.producer_id in aborting):
            values += [record.value for record in stored]
    return values, start


def read_committed(client, topic, partition=0):
    values, offset = [], 0
    while True:
        fetched = client.fetch(topic, offset, partition, isolation_level=READ_COMMITTED)
        assert fetched.error_code == Error.NONE
        if offset >= fetched.last_stable_offset:
            return values
        more, offset = committed_in(fetched, offset)
        values += more


def write_marker(client, topic, producer, commits, coordinator_epoch, transaction_version=0, version=2):
    marker = {
        "producer_id": producer[0],
        "producer_epoch": producer[1],
        "transaction_result": commits,
        "topics": [{"name": topic.name, "partition_indexes": [0]}],
        "coordinator_epoch": coordinator_epoch,
        "transaction_version": transaction_version,
    }
    return Error(
        client.call("WriteTxnMarkers", version, markers=[marker]).markers[0].topics[0].partitions[0].error_code
    )


def describe_producers(client, topic, partition=0):
    topics = [{"name": topic.name, "partition_indexes": [partition]}]
    return client.call("DescribeProducers", topics=topics).topics[0].partitions[0]
