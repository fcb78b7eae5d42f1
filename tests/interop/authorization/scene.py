"""The topics, groups and transactions that one row of the table is played against."""

import itertools
import uuid
from functools import cached_property

from harness import Login, wait_until
from support.acls import ALLOW, CLUSTER, DENY, GROUP, TOPIC, TRANSACTIONAL_ID, Acl, listed_acls
from support.batches import batch
from support.client import TOPIC_RESOURCE, Topic
from support.consumer_member import ConsumerMember, partitions_of
from support.member import Member
from support.scram import upsertion
from support.transactions import Transactor
from support.wire import Error

BROKER_LOGGER_RESOURCE, GROUP_RESOURCE = 8, 32
BYSTANDER = "User:bystander"  # Whom the ACLs are about that rows create, describe and delete.
RESOURCE_TYPES = {"topic": TOPIC, "group": GROUP, "txn": TRANSACTIONAL_ID, "cluster": CLUSTER}

_numbers = itertools.count()


class Scene:
    """Each thing is named after its role, and made by `admin` when it is first used.

    No row grants anything on a role that begins with `their_`. A `new_` one does not exist.
    """

    def __init__(self, admin):
        self.admin = admin
        self.prefix = f"{uuid.uuid4().hex[:8]}-{next(_numbers)}."
        self.version = None  # Of the request that is being made.
        self.roles_by_id = {}
        self._named = set()

    def name(self, role):
        self._named.add(role)
        return self.prefix + role

    def acl(self, words):
        """From `Read topic` or `deny Alter cluster`."""
        *deny, operation, role = words.split()
        name = {"cluster": "kafka-cluster", "every_topic": "*"}.get(role, self.prefix + role)
        return Acl(operation, RESOURCE_TYPES[role.rpartition("_")[2]], name, DENY if deny else ALLOW)

    def _topic(self, role):
        if "new_" in role:
            topic = Topic(self.name(role), uuid.uuid4())
        else:
            topic = self.admin.create_topic(self.name(role))
            self.admin.append(topic, batch(b"secret"))
        self.roles_by_id[topic.id] = role
        return topic

    topic = cached_property(lambda self: self._topic("topic"))
    their_topic = cached_property(lambda self: self._topic("their_topic"))
    new_topic = cached_property(lambda self: self._topic("new_topic"))
    their_new_topic = cached_property(lambda self: self._topic("their_new_topic"))

    @property
    def four_topics(self):
        return [self.their_topic, self.topic, self.their_new_topic, self.new_topic]

    def _group(self, role):
        """It has no members, and an offset in each of the two topics."""
        for topic in (self.topic, self.their_topic):
            assert self.admin.commit(self.name(role), topic, 1) == Error.NONE
        return self.name(role)

    group = cached_property(lambda self: self._group("group"))
    their_group = cached_property(lambda self: self._group("their_group"))

    @property
    def four_groups(self):
        return [self.their_group, self.group, self.name("their_new_group"), self.name("new_group")]

    @cached_property
    def member(self):
        """The only one of a stable classic group."""
        return Member(self.admin, self.name("group")).form_group()

    @cached_property
    def consumer(self):
        """The only one of a group of the consumer protocol. It holds `topic`."""
        consumer = ConsumerMember(self.admin, self.name("group"), self.topic).join()
        consumer.wait_for(partitions_of(self.topic, 1))
        return consumer

    producer = cached_property(lambda self: Transactor(self.admin, self.name("txn"), "older").started())
    their_producer = cached_property(lambda self: Transactor(self.admin, self.name("their_txn"), "older").started())
    idempotent_producer = cached_property(lambda self: self.admin.new_producer())

    @cached_property
    def writer(self):
        """`producer`, in a transaction that has written to `topic` and may commit offsets."""
        self.producer.write(self.topic, b"pending")
        assert self.producer.add_offsets(self.name("group")) == Error.NONE
        return self.producer

    @cached_property
    def writer_of_both(self):
        self.writer.write(self.their_topic, b"pending")
        return self.writer

    @property
    def new_acl(self):
        return Acl("Read", TOPIC, self.name("acl"), principal=BYSTANDER)

    @cached_property
    def old_acl(self):
        self.admin.call("CreateAcls", creations=[self.new_acl.creation()])
        wait_until(self._acl_state, "the ACL")
        return self.new_acl

    @property
    def new_user(self):
        return upsertion(Login(self.name("user"), "secret", "SCRAM-SHA-256"))

    @cached_property
    def old_user(self):
        self.admin.call("AlterUserScramCredentials", deletions=[], upsertions=[self.new_user])
        wait_until(self._user_state, "the user")
        return self.name("user")

    @property
    def new_quota(self):
        entity = [{"entity_type": "client-id", "entity_name": self.name("quota")}]
        return {"entity": entity, "ops": [{"key": "producer_byte_rate", "value": 1e6, "remove": False}]}

    @property
    def quota_filter(self):
        component = {"entity_type": "client-id", "match_type": 0, "match": self.name("quota")}
        return {"components": [component], "strict": True}

    @cached_property
    def old_quota(self):
        self.admin.call("AlterClientQuotas", entries=[self.new_quota], validate_only=False)
        wait_until(self._quota_state, "the quota")
        return self.quota_filter

    def state(self):
        """All that a request could have changed, by role."""
        return {role: getattr(self, f"_{role.rpartition('_')[2]}_state")(self.prefix + role) for role in self._named}

    def _topic_state(self, name):
        described = self.admin.describe_topic(name)
        if described.error_code != Error.NONE:
            return None
        offsets = self.admin.start_offset(Topic(name)), self.admin.end_offset(Topic(name))
        return len(described.partitions), offsets, self._setting(TOPIC_RESOURCE, name, "retention.ms")

    def _group_state(self, name):
        asked = {"groups": [{"group_id": name, "topics": None}], "require_stable": True}
        [fetched] = self.admin.call("OffsetFetch", 9, **asked).groups
        offsets = {(t.name, p.committed_offset, p.error_code) for t in fetched.topics for p in t.partitions}
        classic = self.admin.describe_group(name)
        [modern] = self.admin.call("ConsumerGroupDescribe", group_ids=[name]).groups
        members = {member.member_id for member in (*classic.members, *modern.members)}
        timeout = self._setting(GROUP_RESOURCE, name, "consumer.session.timeout.ms")
        return offsets, classic.group_state, members, modern.group_epoch, timeout

    def _txn_state(self, name):
        [found] = self.admin.call("DescribeTransactions", transactional_ids=[name]).transaction_states
        return found.error_code, found.transaction_state, found.producer_epoch, {each.topic for each in found.topics}

    def _acl_state(self, _=None):
        return listed_acls(self.admin, resource_name_filter=self.name("acl"))

    def _user_state(self, _=None):
        [found] = self.admin.call("DescribeUserScramCredentials", users=[{"name": self.name("user")}]).results
        return found.error_code == Error.NONE

    def _quota_state(self, _=None):
        return len(self.admin.call("DescribeClientQuotas", **self.quota_filter).entries)

    def _setting(self, resource_type, name, key):
        resource = {"resource_type": resource_type, "resource_name": name, "configuration_keys": [key]}
        [result] = self.admin.call("DescribeConfigs", resources=[resource]).results
        return [config.value for config in result.configs]
