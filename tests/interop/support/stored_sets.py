"""The sets in tests/fixtures: what a broker stored, and what it answered. See docs/formats.md."""

import base64
import re

from confluent_kafka import Producer
from kafka.record import MemoryRecords

from harness import ROOT
from harness.cluster_kinds import metadata_command
from harness.security import AUTHORIZER
from support import consumer_member
from support.access_admin import listed_quotas, listed_users
from support.acls import listed_acls
from support.batches import CODECS
from support.client import BROKER_RESOURCE, Topic
from support.wire import Error

FOLDER = ROOT / "tests" / "fixtures"
GROUP_RESOURCE = 32
FROM_TOPIC, FROM_GROUP = 1, 8

# So that a set reads the same however old it is.
NOTHING_EXPIRES = {
    "offsets.retention.minutes": 2**31 - 1,
    "log.cleaner.enable": False,
    "group.consumer.session.timeout.ms": 3_600_000,
    "group.consumer.max.session.timeout.ms": 3_600_000,
}
# For a set with ACLs.
AUTHORIZING = {"authorizer.class.name": AUTHORIZER, "super.users": "User:ANONYMOUS"}


def pack(contents):
    return {name: base64.b64encode(data).decode() for name, data in contents.items()}


def unpack(packed):
    return {name: base64.b64decode(text) for name, text in packed.items()}


def read_folder(folder):
    return {str(path.relative_to(folder)): path.read_bytes() for path in sorted(folder.rglob("*")) if path.is_file()}


def write_folder(folder, files):
    for name, data in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(data)


def transact(broker, transactions):
    """Each is a value for the topic `ledger`, and whether to commit it."""
    producer = Producer({"bootstrap.servers": broker.bootstrap, "transactional.id": "teller"})
    producer.init_transactions(60)
    for value, commits in transactions:
        producer.begin_transaction()
        producer.produce("ledger", value)
        assert producer.flush(60) == 0
        (producer.commit_transaction if commits else producer.abort_transaction)(60)


def records_of(client, topic, partition):
    """One line for each record. Unlike Client.read_batches, it takes gaps and markers."""
    lines = []
    offset, end = client.start_offset(topic, partition), client.end_offset(topic, partition)
    while offset < end:
        result = client.fetch(topic, offset, partition)
        assert result.error_code == Error.NONE
        assert result.records
        for stored in MemoryRecords(bytes(result.records)):
            assert stored.validate_crc()
            kind = "marker" if stored.is_control_batch else CODECS[stored.compression_type]
            lines += [
                f"{each.offset} {kind} epoch={stored.leader_epoch} producer={stored.producer_id} "
                f"time={each.timestamp} key={each.key} value={each.value} headers={each.headers}"
                for each in stored
                if each.offset >= offset
            ]
            offset = stored.next_offset
    return lines


def partition_of(client, topic, partition):
    start = client.start_offset(topic, partition)
    committed = client.fetch(topic, start, partition, isolation_level=1)
    return {
        "offsets": f"start={start} stable={committed.last_stable_offset} end={client.end_offset(topic, partition)}",
        "aborted": [
            f"producer={each.producer_id} from={each.first_offset}" for each in committed.aborted_transactions or []
        ],
        "records": records_of(client, topic, partition),
    }


def values_of(described, source=None):
    return {key: each.value for key, each in described.items() if source in (None, each.config_source)}


def topic_of(client, described):
    topic, count = Topic(described.name, described.topic_id), len(described.partitions)
    client.wait_until_served(topic, count)
    return {
        "id": str(topic.id),
        "settings": values_of(client.describe_configs(topic.name), FROM_TOPIC),
        # What the internal topics hold shows in the answers of their coordinators.
        "partitions": count if described.is_internal else [partition_of(client, topic, i) for i in range(count)],
    }


def offsets_of(client, group):
    client.wait_for_coordinator(group)
    answer = client.call("OffsetFetch", 7, group_id=group, topics=None)
    assert answer.error_code == Error.NONE
    return sorted(
        f"{topic.name}-{each.partition_index} offset={each.committed_offset} note={each.metadata}"
        for topic in answer.topics
        for each in topic.partitions
    )


def classic_members_of(client, group):
    client.wait_for_coordinator(group)
    described = client.describe_group(group)
    return [f"{described.group_state} type={described.protocol_type} protocol={described.protocol_data}"] + [
        f"{each.member_id} instance={each.group_instance_id} "
        f"asks={bytes(each.member_metadata)} holds={bytes(each.member_assignment)}"
        for each in described.members
    ]


def members_of(client, group):
    """Of a group that uses the consumer protocol."""
    client.wait_for_coordinator(group)
    described = consumer_member.describe(client, group)
    assert described["error"] == Error.NONE
    return [f"{described['state']} epoch={described['epoch']} assignor={described['assignor']}"] + [
        f"{each['id']} instance={each['instance']} epoch={each['epoch']} topics={each['names']} "
        f"holds={sorted(f'{topic}-{index}' for topic, index in each['held'])}"
        for each in described["members"].values()
    ]


def access_of(client):
    return {
        "acls": sorted(" ".join(map(str, acl)) for acl in listed_acls(client)),
        "users": {name: str(credentials) for name, credentials in listed_users(client).items()},
        "quotas": listed_quotas(client),
    }


def unseen_in(broker):
    """What a stopped broker's metadata holds that Kafka's APIs do not show."""
    dump = metadata_command("dump", "--from", broker.data_dir)
    return re.findall(r"duty=\w+|^unregistered .*|import source=.*", dump, re.MULTILINE)


def answers_of(client, groups, classic_groups, consumer_groups):
    """All that a client can learn of what is stored."""
    cluster = client.call("Metadata", topics=None)
    configured = client.call("ListConfigResources", resource_types=[GROUP_RESOURCE]).config_resources
    return {
        "cluster_id": cluster.cluster_id,
        "broker_defaults": values_of(client.describe_configs("", resource_type=BROKER_RESOURCE)),
        "group_offsets": {group: offsets_of(client, group) for group in groups},
        "classic_groups": {group: classic_members_of(client, group) for group in classic_groups},
        "consumer_groups": {group: members_of(client, group) for group in consumer_groups},
        "group_settings": {
            name: values_of(client.describe_configs(name, resource_type=GROUP_RESOURCE), FROM_GROUP)
            for name in (each.resource_name for each in configured)
        },
        "topics": {each.name: topic_of(client, each) for each in cluster.topics},
    }
