"""Adds a set to tests/fixtures, written by $MILLRACE_BINARY. See docs/formats.md."""

import argparse
import json
import struct
import tempfile
from pathlib import Path

from harness import Login, Millrace, millrace_binary, run, wait_until
from harness.zookeeper import ZooKeeper
from support import stored_sets
from support.access_admin import add_user, set_quota
from support.acls import DENY, PREFIXED, TOPIC, Acl, set_acls
from support.batches import CODECS, FORMS, Record, batch
from support.client import BROKER_RESOURCE, Client
from support.consumer_member import ConsumerMember, partitions_of, settle
from support.member import Member
from support.transactions import Transactor
from support.wire import Error, framed
from support.znodes import Znodes

SETTINGS = {
    "offsets.topic.num.partitions": 2,
    "transaction.state.log.num.partitions": 1,
    "log.cleaner.backoff.ms": 100,
    "num.loops": 1,
    "offsets.topic.replication.factor": 1,
    "transaction.state.log.replication.factor": 1,
    "group.initial.rebalance.delay.ms": 0,
    "group.consumer.session.timeout.ms": 3_600_000,
    "group.consumer.max.session.timeout.ms": 3_600_000,
}
KEPT = {"retention.ms": -1}
GROUPS = ["billing", "audit é"]
LONG_AGO = 1_700_000_000_000
CLASSIC_GROUP = "sorting"
CONSUMER_GROUP = "shipping"
FEATURES = ["compaction", "transactions", "group-settings", "consumer-groups", "access", "balancing", "imports"]


def configure(client, resource_type, name, key, value):
    configs = [{"name": key, "config_operation": 0, "value": value}]
    resources = [{"resource_type": resource_type, "resource_name": name, "configs": configs}]
    assert client.call("IncrementalAlterConfigs", resources=resources).responses[0].error_code == Error.NONE


def write_events(client):
    topic = client.create_topic("events", 2, KEPT | {"segment.ms": 2500, "index.interval.bytes": 50})
    producer = client.new_producer()
    for i, codec in enumerate(CODECS):
        form = next(name for name, (its_codec, _) in FORMS.items() if its_codec == codec)
        records = Record(b"key", codec.encode() * 3, (("h", b"\0\xff"),)), Record(None, None)
        times = [LONG_AGO + i * 1000] * 2
        client.append(topic, batch(*records, form=form, timestamps=times, producer=producer, sequence=2 * i))
    client.append(topic, batch(b"deleted", b"first", b"second"), partition=1)
    cut = [{"name": topic.name, "partitions": [{"partition_index": 1, "offset": 1}]}]
    assert client.call("DeleteRecords", topics=cut, timeout_ms=30_000).topics[0].partitions[0].low_watermark == 1
    for number, group in enumerate(GROUPS):
        client.wait_for_coordinator(group)
        for offset in (1, 2 + number):
            assert client.commit(group, topic, offset, number, committed_metadata="a note") == Error.NONE
    return topic


def write_table(client, compacts):
    settings = {"cleanup.policy": "compact", "segment.ms": 1, "min.cleanable.dirty.ratio": 0}
    topic = client.create_topic("table", configs=settings)
    for i, records in enumerate(
        [[(b"a", b"1"), (b"b", b"1"), (b"c", b"1")], [(b"a", b"2"), (b"c", None)], [(b"d", b"1")]]
    ):
        made = batch(*(Record(*each) for each in records), form="gzip", timestamps=[LONG_AGO + i * 1000] * len(records))
        client.append(topic, made)
    if compacts:
        wait_until(lambda: len(stored_sets.records_of(client, topic, 0)) == 4, "compaction")


def write_transactions(broker, client, events):
    client.create_topic("ledger", configs=KEPT)
    stored_sets.transact(broker, [(b"kept", True), (b"aborted", False)] * 2)
    wait_until(
        lambda: client.list_offset(stored_sets.Topic("ledger"), -1, isolation_level=1).offset == 8, "the markers"
    )
    clerk = Transactor(client, "clerk").started()
    for offset, commits in [(7, True), (9, False)]:
        clerk.write_offset(GROUPS[1], events, offset)
        clerk.finish(commits)


def write_consumer_group(client, topic):
    """Its one member holds both partitions, and never leaves."""
    member = ConsumerMember(client, CONSUMER_GROUP, topic, instance="dock-1").join()
    member.wait_for(partitions_of(topic, 2))
    settle(member)


def write_access(client):
    set_acls(client, [Acl("Read", TOPIC, "payroll"), Acl("Write", TOPIC, "pay", DENY, PREFIXED, host="10.0.0.0/8")])
    add_user(client, Login("ann", "a fixture's password", "SCRAM-SHA-512"), iterations=8192)
    set_quota(client, {"user": "ann", "client-id": None}, producer_byte_rate=1024, request_percentage=12.5)


def begin_import(client):
    """SteerImport, for one topic of one partition."""

    def text(value):
        return struct.pack(">h", len(value)) + value

    topic = text(b"copied") + text(b"elsewhere") + struct.pack(">iq?ihi", 5, 70_000, False, 1, 1, 0)
    client.socket.sendall(framed(struct.pack(">hhihbi", 10301, 0, 0, -1, 1, 1) + topic))
    client.receive_frame()


def change_brokers(broker):
    """Broker 8 is drained, and broker 9 dies before it gets its share."""
    for node in (8, 9):
        settings = SETTINGS | {"node.id": node, "zookeeper.connect": broker.settings["zookeeper.connect"]}
        with Millrace(broker.folder.with_name(f"broker-{node}"), settings):
            pass
    run([millrace_binary(), "cluster", "drain", "8", "--yes", "-b", broker.bootstrap])


def fill(broker, features):
    consumer_groups = [CONSUMER_GROUP] if "consumer-groups" in features else []
    if "access" in features:
        broker.settings |= stored_sets.AUTHORIZING
    with broker, Client(broker) as client:
        events = write_events(client)
        write_table(client, "compaction" in features)
        Member(client, CLASSIC_GROUP, b"wishes", group_instance_id="belt-1", session_timeout_ms=1_800_000).form_group()
        client.delete_topic(client.create_topic("gone").name)
        configure(client, BROKER_RESOURCE, "", "message.max.bytes", "2000000")
        if "group-settings" in features:
            configure(client, stored_sets.GROUP_RESOURCE, GROUPS[0], "consumer.session.timeout.ms", "50000")
        if "transactions" in features:
            write_transactions(broker, client, events)
        if consumer_groups:
            write_consumer_group(client, events)
        if "imports" in features:
            begin_import(client)
        if "balancing" in features and "zookeeper.connect" in broker.settings:
            change_brokers(broker)
        if "access" in features:
            write_access(client)
    # A second leader epoch.
    broker.settings |= stored_sets.NOTHING_EXPIRES
    with broker, Client(broker) as client:
        client.wait_until_served(events, 2)
        client.append(events, batch(b"after a restart"))
        answers = stored_sets.answers_of(client, GROUPS, [CLASSIC_GROUP], consumer_groups)
        access = {"access": stored_sets.access_of(client)} if "access" in features else {}
    files = stored_sets.pack(stored_sets.read_folder(broker.data_dir))
    return {"answers": answers, **access, "unseen": stored_sets.unseen_in(broker), "files": files}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("name", help="of the new folder in tests/fixtures")
    parser.add_argument("--without", nargs="+", choices=FEATURES, default=[], help="what the binary lacks")
    parser.add_argument("--replace", action="store_true", help="for a set whose version was never released")
    options = parser.parse_args()
    target = stored_sets.FOLDER / options.name
    if target.exists() and not options.replace:
        parser.error(f"{target} exists, and a released version's set is never made again")
    features = set(FEATURES) - set(options.without)

    with tempfile.TemporaryDirectory() as scratch:
        single = fill(Millrace(Path(scratch, "single"), SETTINGS), features)
        with ZooKeeper(Path(scratch)) as zookeeper:
            settings = SETTINGS | {"zookeeper.connect": zookeeper.connect}
            member = fill(Millrace(Path(scratch, "member"), settings), features)
            with Znodes(zookeeper.servers[0]) as znodes:
                member["znodes"] = stored_sets.pack(znodes.read_tree("/millrace"))
    target.mkdir(parents=True, exist_ok=True)
    for name, stored in [("single-node", single), ("cluster", member)]:
        (target / f"{name}.json").write_text(json.dumps(stored, indent=1) + "\n")


if __name__ == "__main__":
    main()
