"""Every API, with the ACLs that it needs. What Kafka answers to each row is in answers.txt."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from authorization.scene import BROKER_LOGGER_RESOURCE, GROUP_RESOURCE, Scene
from support.acls import acl_filter
from support.batches import batch
from support.client import BROKER_RESOURCE, LATEST, MIB, TOPIC_RESOURCE, Topic, new_topic, produce_request

SOON = {"timeout_ms": 30_000}


@dataclass(frozen=True)
class Row:
    """ACLs are written as `Scene.acl` takes them, with commas between."""

    api: str
    what: str
    request: Callable[[Scene], dict]
    needs: str = ""  # Each is left out in turn, and then denied in turn.
    also: str = ""  # The user always has these.
    tries: Sequence[str] = ()  # Other sets of ACLs, none of which may let the request change anything.
    given: str = ""  # What must exist in the scene although the request does not name it.
    since: int = 0
    until: int = 99
    changes: bool = False
    lists_all: bool = False

    @property
    def title(self):
        return f"{self.api} {self.what}".strip()


def produce(topics, records=None, **fields):
    data = [produce_request(topic, {0: records or batch(b"more")})["topic_data"][0] for topic in topics]
    return {"transactional_id": None, "acks": -1, "topic_data": data} | SOON | fields


def fetch(topics, **fields):
    partitions = [{"partition": 0, "fetch_offset": 0, "partition_max_bytes": MIB}]
    listed = [{"topic": topic.name, "topic_id": topic.id, "partitions": partitions} for topic in topics]
    return {"max_wait_ms": 0, "min_bytes": 1, "max_bytes": MIB, "topics": listed, "forgotten_topics_data": []} | fields


def follower_fetch(s):
    replica = {"replica_id": 2} if s.version < 15 else {"replica_state": {"replica_id": 2, "replica_epoch": 1}}
    return fetch([s.topic, s.new_topic], **replica)


def each(topics, key="name", **fields):
    return [{key: topic.name} | fields for topic in topics]


def with_ids(topics, **fields):
    return [{"name": topic.name, "topic_id": topic.id} | fields for topic in topics]


def ids_only(topics):
    return [{"name": None, "topic_id": topic.id} for topic in topics]


def list_offsets(s, replica_id):
    partitions = [{"partition_index": 0, "timestamp": LATEST}]
    return {"replica_id": replica_id, "topics": each(s.four_topics, partitions=partitions)} | SOON


def epoch_ends(s):
    return {"replica_id": -1, "topics": each(s.four_topics, "topic", partitions=[{"partition": 0, "leader_epoch": 0}])}


def metadata(topics, create=False, **fields):
    return {"topics": topics, "allow_auto_topic_creation": create} | fields


def create(*topics, **fields):
    return {"topics": [new_topic(topic.name) for topic in topics]} | SOON | fields


def resources(resource_type, names, **fields):
    return {"resources": [{"resource_type": resource_type, "resource_name": name} | fields for name in names]}


def names(topics):
    return [topic.name for topic in topics]


def find(s, key_type, *keys):
    return {"key_type": key_type} | ({"key": keys[0]} if s.version < 4 else {"coordinator_keys": list(keys)})


def offsets(topics):
    return with_ids(topics, partitions=[{"partition_index": 0, "committed_offset": 0, "committed_metadata": ""}])


def fetch_offsets(s, topics, *groups):
    listed = topics and with_ids(topics, partition_indexes=[0])
    if s.version < 8:
        return {"group_id": groups[0], "topics": topics and each(topics, partition_indexes=[0])}
    return {"groups": [{"group_id": group, "topics": listed} for group in groups]}


def join(s):
    protocols = {"protocol_type": "opaque", "protocols": [{"name": "first", "metadata": b""}]}
    timeouts = {"session_timeout_ms": 120_000, "rebalance_timeout_ms": 120_000}
    return {"group_id": s.name("group"), "member_id": "", "group_instance_id": "static"} | protocols | timeouts


def beat(s, **fields):
    joining = {"member_id": "newcomer", "member_epoch": 0, "rebalance_timeout_ms": 120_000, "topic_partitions": []}
    return {"group_id": s.name("group")} | joining | fields


def add_partitions(s, topics):
    fields = s.producer.fields(None) | {"topics": each(topics, partitions=[0])}
    return (
        {f"v3_and_below_{key}": value for key, value in fields.items()} if s.version < 4 else {"transactions": [fields]}
    )


def marker(s):
    producer_id, epoch = s.writer.producer
    fields = {"producer_id": producer_id, "producer_epoch": epoch, "transaction_result": False, "coordinator_epoch": 0}
    return {"markers": [fields | {"topics": each([s.topic, s.new_topic], partition_indexes=[0])}]}


def init(transactional_id):
    return {"transactional_id": transactional_id, "transaction_timeout_ms": 60_000}


def alter_rows(api, **operation):
    def alter(resource_type, names, key, value):
        return resources(resource_type, names, configs=[{"name": key, "value": value} | operation])

    return [
        Row(api, "of topics", lambda s: alter(TOPIC_RESOURCE, names(s.four_topics), "retention.ms", "999999999"),
            "AlterConfigs topic", "AlterConfigs new_topic", ["Alter topic, AlterConfigs cluster"], changes=True),
        Row(api, "of groups",
            lambda s: alter(GROUP_RESOURCE, [s.name("group"), s.name("their_group")], "consumer.session.timeout.ms",
                            "50000"),
            "AlterConfigs group", tries=["AlterConfigs cluster"], changes=True),
        Row(api, "of a broker", lambda s: resources(BROKER_RESOURCE, ["1"], configs=[]) | {"validate_only": True},
            "AlterConfigs cluster", tries=["Alter cluster"]),
    ]  # fmt: skip


# fmt: off
RECORDS = [
    Row("Produce", "", lambda s: produce(s.four_topics), "Write topic", "Write new_topic",
        ["Read topic, Describe topic", "All cluster"], changes=True),
    Row("Produce", "idempotently",
        lambda s: produce([s.topic], batch(b"x", producer=s.idempotent_producer, sequence=0)),
        "Write topic", tries=["IdempotentWrite cluster"], changes=True),
    Row("Produce", "in a transaction", lambda s: s.writer.produce_fields(s.topic, b"more"),
        "Write topic, Write txn", tries=["Write topic, Describe txn"], changes=True),
    Row("Produce", "in a transaction that it does not name",
        lambda s: s.writer.produce_fields(s.topic, b"more") | {"transactional_id": None},
        also="Write topic, Write txn"),
    Row("Produce", "outside a transaction that it names", lambda s: produce([s.topic], transactional_id=s.name("txn")),
        "Write topic", changes=True),
    Row("Produce", "of a broken batch", lambda s: produce([s.topic], batch(b"x")[:-1] + b"!"), "Write topic"),
    Row("Produce", "to an internal topic", lambda s: produce([Topic("__consumer_offsets")]), "Write every_topic",
        until=12),
    Row("Fetch", "", lambda s: fetch(s.four_topics), "Read topic", "Read new_topic",
        ["Write topic", "All cluster", "Read topic, deny Describe topic"]),
    Row("Fetch", "as a debugger", lambda s: fetch([s.topic], replica_id=-2), "Read topic, ClusterAction cluster",
        until=14),
    Row("Fetch", "as a follower", follower_fetch, "ClusterAction cluster", tries=["All topic, All new_topic"]),
    Row("ListOffsets", "", lambda s: list_offsets(s, -1), "Describe topic", "Describe new_topic", ["All cluster"]),
    Row("ListOffsets", "as a debugger", lambda s: list_offsets(s, -2), "Describe topic, ClusterAction cluster"),
    Row("ListOffsets", "as a follower", lambda s: list_offsets(s, 2), "Describe topic, ClusterAction cluster"),
    Row("OffsetForLeaderEpoch", "", epoch_ends, "Describe topic", "Describe new_topic", ["ClusterAction cluster"]),
    Row("DeleteRecords", "",
        lambda s: {"topics": each(s.four_topics, partitions=[{"partition_index": 0, "offset": 1}])} | SOON,
        "Delete topic", "Delete new_topic", ["Write topic, Alter topic", "All cluster"], changes=True),
    Row("DescribeProducers", "", lambda s: {"topics": each(s.four_topics, partition_indexes=[0])},
        "Read topic", "Read new_topic", ["Describe topic"], given="writer_of_both"),
]

TOPICS = [
    Row("Metadata", "by name", lambda s: metadata(each(s.four_topics)), "Describe topic", "Describe new_topic",
        ["All cluster, deny Create cluster"]),
    Row("Metadata", "by id", lambda s: metadata(ids_only(s.four_topics)), "Describe topic", since=12),
    Row("Metadata", "of all topics", lambda s: metadata(None if s.version else []), "Describe topic",
        tries=["Describe cluster"], given="their_topic topic", lists_all=True),
    Row("Metadata", "of an illegal name", lambda s: metadata([{"name": "no spaces"}], create=True),
        "Describe every_topic, Create every_topic"),
    Row("Metadata", "that creates", lambda s: metadata(each([s.new_topic, s.their_new_topic]), create=True),
        "Describe new_topic, Create new_topic", changes=True),
    Row("Metadata", "that creates by right of the cluster",
        lambda s: metadata(each([s.new_topic, s.their_new_topic]), create=True),
        "Describe new_topic, Create cluster", changes=True),
    Row("Metadata", "with operations",
        lambda s: metadata(each(s.four_topics), include_topic_authorized_operations=True,
                           include_cluster_authorized_operations=True),
        "Read topic, Describe cluster", "Write new_topic",
        ["All topic, All cluster", "All topic, deny Write topic, Create cluster", "Create topic"], since=8),
    Row("DescribeTopicPartitions", "by name", lambda s: {"topics": each(s.four_topics), "cursor": None},
        "Describe topic", "Describe new_topic", ["All topic", "AlterConfigs topic, Write topic"]),
    Row("DescribeTopicPartitions", "of all topics", lambda s: {"topics": [], "cursor": None}, "Describe topic",
        given="their_topic topic", lists_all=True),
    Row("CreateTopics", "", lambda s: create(*s.four_topics), "Create new_topic", "Create topic",
        ["Alter cluster, Write new_topic"], changes=True),
    Row("CreateTopics", "by right of the cluster", lambda s: create(s.new_topic), "Create cluster",
        "deny Create new_topic", changes=True),
    Row("CreateTopics", "to see its settings", lambda s: create(s.new_topic, validate_only=True),
        "Create new_topic, DescribeConfigs new_topic", since=5, until=6),
    Row("CreateTopics", "twice over", lambda s: create(s.new_topic, s.new_topic, s.topic), "Create topic"),
    Row("CreatePartitions", "", lambda s: {"topics": each(s.four_topics, count=2, assignments=None)} | SOON,
        "Alter topic", "Alter new_topic", ["Create topic", "All cluster"], changes=True),
    Row("DeleteTopics", "by name",
        lambda s: {"topic_names": names(s.four_topics), "topics": each(s.four_topics)} | SOON,
        "Delete topic", "Delete new_topic",
        ["Describe topic, Describe their_new_topic", "Delete topic, deny Describe topic"], changes=True),
    Row("DeleteTopics", "by id", lambda s: {"topics": ids_only(s.four_topics)} | SOON,
        "Delete topic", tries=["Describe topic"], since=6, changes=True),
    Row("DeleteTopics", "by right of the cluster", lambda s: {"topic_names": [s.topic.name]} | SOON, "Delete cluster",
        until=5, changes=True),
]

SETTINGS = [
    Row("DescribeConfigs", "of topics",
        lambda s: resources(TOPIC_RESOURCE, names(s.four_topics), configuration_keys=None),
        "DescribeConfigs topic", "DescribeConfigs new_topic", ["Describe topic", "AlterConfigs topic", "All cluster"]),
    Row("DescribeConfigs", "of groups",
        lambda s: resources(GROUP_RESOURCE, [s.name("group"), s.name("their_group")], configuration_keys=None),
        "DescribeConfigs group", tries=["Read group", "All cluster"]),
    Row("DescribeConfigs", "of a broker",
        lambda s: resources(BROKER_RESOURCE, ["1", ""], configuration_keys=["node.id"]),
        "DescribeConfigs cluster", tries=["Describe cluster"]),
    Row("DescribeConfigs", "of loggers", lambda s: resources(BROKER_LOGGER_RESOURCE, ["1"], configuration_keys=None)),
    *alter_rows("AlterConfigs"),
    *alter_rows("IncrementalAlterConfigs", config_operation=0),
    Row("ListConfigResources", "", lambda s: {"resource_types": [TOPIC_RESOURCE]}, "DescribeConfigs cluster",
        tries=["All topic"], given="topic", since=1, lists_all=True),
    Row("ListConfigResources", "of client metrics", lambda s: {}, until=0),
]

GROUPS = [
    Row("FindCoordinator", "of groups", lambda s: find(s, 0, s.name("group"), s.name("their_group")), "Describe group",
        tries=["All cluster"]),
    Row("JoinGroup", "", join, "Read group", tries=["Describe group"], changes=True),
    Row("SyncGroup", "", lambda s: s.member.identity() | {"assignments": []}, "Read group", until=4),
    Row("SyncGroup", "that names the protocol",
        lambda s: s.member.identity() | {"assignments": [], "protocol_type": "opaque", "protocol_name": "first"},
        "Read group", since=5),
    Row("Heartbeat", "", lambda s: s.member.identity(), "Read group", tries=["Describe group"]),
    Row("LeaveGroup", "",
        lambda s: {"group_id": s.member.group, "member_id": s.member.id, "members": [{"member_id": s.member.id}]},
        "Read group", tries=["Delete group"], changes=True),
    Row("DescribeGroups", "",
        lambda s: {"groups": [s.member.group, s.their_group, s.name("new_group"), s.name("their_new_group")],
                   "include_authorized_operations": True},
        "Describe group", "Describe new_group", ["All group", "Read group", "All cluster"]),
    Row("ListGroups", "", lambda s: {}, "Describe group",
        tries=["Describe cluster", "Describe cluster, deny Describe group"], given="group their_group", lists_all=True),
    Row("DeleteGroups", "", lambda s: {"groups_names": s.four_groups}, "Delete group", "Delete new_group",
        ["Read group", "All cluster"], changes=True),
    Row("OffsetCommit", "", lambda s: {"group_id": s.group, "topics": offsets(s.four_topics)},
        "Read group, Read topic", "Read new_topic", ["Read group, Describe topic"], changes=True),
    Row("OffsetFetch", "", lambda s: fetch_offsets(s, s.four_topics, s.group, s.their_group),
        "Describe group, Describe topic", "Describe new_topic"),
    Row("OffsetFetch", "of all topics", lambda s: fetch_offsets(s, None, s.group, s.their_group),
        "Describe group, Describe topic", since=2),
    Row("OffsetDelete", "",
        lambda s: {"group_id": s.group, "topics": each(s.four_topics, partitions=[{"partition_index": 0}])},
        "Delete group, Read topic", "Read new_topic", ["Read group, Delete topic"], changes=True),
    Row("ConsumerGroupHeartbeat", "", lambda s: beat(s, subscribed_topic_names=names([s.topic, s.new_topic])),
        "Read group, Describe topic, Describe new_topic", changes=True),
    Row("ConsumerGroupHeartbeat", "by pattern", lambda s: beat(s, subscribed_topic_regex="nothing"), "Read group",
        since=1, changes=True),
    Row("ConsumerGroupHeartbeat", "that keeps its topics",
        lambda s: {"group_id": s.consumer.group, "member_id": s.consumer.id, "member_epoch": s.consumer.epoch,
                   "subscribed_topic_names": None, "topic_partitions": None},
        "Read group"),
    Row("ConsumerGroupDescribe", "",
        lambda s: {"group_ids": [s.consumer.group, s.name("new_group"), s.name("their_new_group")],
                   "include_authorized_operations": True},
        "Describe group, Describe topic", "Describe new_group", ["All group, Read topic"]),
]

TRANSACTIONS = [
    Row("FindCoordinator", "of transactions", lambda s: find(s, 1, s.name("txn"), s.name("their_txn")), "Describe txn",
        tries=["Write txn", "All cluster"], since=1),
    Row("InitProducerId", "for transactions", lambda s: init(s.producer.id), "Write txn",
        tries=["Describe txn, IdempotentWrite cluster"], changes=True),
    Row("InitProducerId", "for idempotence", lambda s: init(None), "Write new_topic",
        tries=["IdempotentWrite cluster", "All new_topic", "Read new_topic", "Write txn", "Write every_topic",
               "Write new_topic, deny Write every_topic", "Write every_topic, deny Write new_topic",
               "Write new_topic, deny IdempotentWrite cluster"]),
    Row("AddPartitionsToTxn", "", lambda s: add_partitions(s, [s.topic]), "Write txn, Write topic", until=3,
        changes=True),
    Row("AddPartitionsToTxn", "of some that it may not", lambda s: add_partitions(s, s.four_topics),
        "Write txn, Write topic", "Write new_topic", until=3),
    Row("AddPartitionsToTxn", "of an internal topic", lambda s: add_partitions(s, [Topic("__consumer_offsets")]),
        also="Write txn, All every_topic", until=3),
    Row("AddPartitionsToTxn", "as a broker", lambda s: add_partitions(s, [s.topic]), "ClusterAction cluster",
        tries=["All txn, All topic"], since=4, changes=True),
    Row("AddOffsetsToTxn", "", lambda s: s.producer.fields(None) | {"group_id": s.name("group")},
        "Write txn, Read group", changes=True),
    Row("TxnOffsetCommit", "",
        lambda s: s.writer.fields(None) | {"group_id": s.group, "topics": offsets(s.four_topics)},
        "Write txn, Read group, Read topic", "Read new_topic", changes=True),
    Row("EndTxn", "", lambda s: s.writer.fields(None) | {"committed": True}, "Write txn",
        tries=["Describe txn, All cluster"], changes=True),
    Row("WriteTxnMarkers", "as a broker", marker, "ClusterAction cluster", tries=["All txn, All topic"], changes=True),
    Row("WriteTxnMarkers", "as an operator", marker, "Alter cluster", changes=True),
    Row("DescribeTransactions", "",
        lambda s: {"transactional_ids": [s.writer.id, s.their_producer.id, s.name("new_txn"), s.name("their_new_txn")]},
        "Describe txn, Describe topic", "Describe new_txn", given="writer_of_both"),
    Row("ListTransactions", "", lambda s: {"state_filters": [], "producer_id_filters": []}, "Describe txn",
        tries=["All cluster"], given="producer their_producer", lists_all=True),
]

CLUSTER = [
    Row("ApiVersions", "", lambda s: {"client_software_name": "wire-test", "client_software_version": "1"}),
    Row("SaslHandshake", "", lambda s: {"mechanism": "PLAIN"}, since=1),
    Row("SaslAuthenticate", "", lambda s: {"auth_bytes": b"\0admin\0admin-secret"}),
    Row("DescribeCluster", "", lambda s: {"include_cluster_authorized_operations": True}, "Describe cluster",
        tries=["All cluster", "Alter cluster", "Create cluster"]),
    Row("DescribeLogDirs", "", lambda s: {"topics": each([s.topic], "topic", partitions=[0])}, "Describe cluster",
        tries=["All topic"], lists_all=True),
    Row("AlterReplicaLogDirs", "", lambda s: {"dirs": [{"path": "/none", "topics": each([s.topic], partitions=[0])}]},
        "Alter cluster", tries=["All topic"]),
    Row("UnregisterBroker", "", lambda s: {"broker_id": 77}, "Alter cluster", tries=["ClusterAction cluster"]),
    Row("ElectLeaders", "",
        lambda s: {"topic_partitions": each([s.topic, s.new_topic], "topic", partitions=[0])} | SOON,
        "Alter cluster", tries=["All topic, ClusterAction cluster"]),
    Row("ElectLeaders", "of all topics", lambda s: {"topic_partitions": None} | SOON, "Alter cluster", given="topic",
        since=1, lists_all=True),
    Row("AlterPartitionReassignments", "",
        lambda s: {"topics": each([s.topic, s.new_topic], partitions=[{"partition_index": 0, "replicas": [1]}])} | SOON,
        "Alter cluster", tries=["All topic"]),
    Row("ListPartitionReassignments", "", lambda s: {"topics": each([s.topic], partition_indexes=[0])} | SOON,
        "Describe cluster", tries=["All topic"]),
    Row("DescribeAcls", "", lambda s: acl_filter(resource_name_filter=s.old_acl.resource_name), "Describe cluster",
        tries=["Alter cluster", "DescribeConfigs cluster"]),
    Row("CreateAcls", "", lambda s: {"creations": [s.new_acl.creation()]}, "Alter cluster",
        tries=["Create cluster, AlterConfigs cluster, All every_topic"], changes=True),
    Row("DeleteAcls", "", lambda s: {"filters": [s.old_acl.filter()]}, "Alter cluster", tries=["Describe cluster"],
        changes=True),
    Row("DescribeUserScramCredentials", "", lambda s: {"users": [{"name": s.old_user}]}, "Describe cluster"),
    Row("DescribeUserScramCredentials", "of all users", lambda s: {"users": []}, "Describe cluster",
        given="old_user", lists_all=True),
    Row("AlterUserScramCredentials", "to add", lambda s: {"deletions": [], "upsertions": [s.new_user]}, "Alter cluster",
        tries=["AlterConfigs cluster"], changes=True),
    Row("AlterUserScramCredentials", "to remove",
        lambda s: {"deletions": [{"name": s.old_user, "mechanism": 1}], "upsertions": []}, "Alter cluster",
        changes=True),
    Row("DescribeClientQuotas", "", lambda s: s.old_quota, "DescribeConfigs cluster", tries=["Describe cluster"]),
    Row("AlterClientQuotas", "", lambda s: {"entries": [s.new_quota], "validate_only": False}, "AlterConfigs cluster",
        tries=["Alter cluster"], changes=True),
]
# fmt: on

TABLE = [*RECORDS, *TOPICS, *SETTINGS, *GROUPS, *TRANSACTIONS, *CLUSTER]
