"""A group member that takes each step of the classic protocol only when told to."""

from harness import wait_until
from support.wire import Error


class Member:
    """Has a connection of its own, since a held JoinGroup blocks whatever follows it."""

    def __init__(self, client, group, metadata=b"", protocols=("first",), **join_fields):
        client.wait_for_coordinator(group)
        self.client = client
        self.group = group
        self.id = ""
        self.generation = -1
        self.join_fields = {
            "session_timeout_ms": 120_000,
            "rebalance_timeout_ms": 120_000,
            "protocol_type": "opaque",
            "protocols": [{"name": name, "metadata": metadata} for name in protocols],
        } | join_fields

    def send_join(self, version=None):
        self.client.send("JoinGroup", version, group_id=self.group, member_id=self.id, **self.join_fields)

    def receive_join(self):
        answer = self.client.receive()
        if answer.error_code in (Error.NONE, Error.MEMBER_ID_REQUIRED):
            self.id, self.generation = answer.member_id, answer.generation_id
        return answer

    def join_once(self, version=None):
        self.send_join(version)
        return self.receive_join()

    def begin_join(self):
        """Gets a member id if one is needed, then sends the JoinGroup that may be held."""
        if not self.id and "group_instance_id" not in self.join_fields:
            assert self.join_once().error_code == Error.MEMBER_ID_REQUIRED
        self.send_join()

    def join(self):
        self.begin_join()
        answer = self.receive_join()
        assert answer.error_code == Error.NONE
        return answer

    def identity(self):
        instance = self.join_fields.get("group_instance_id")
        return {"group_id": self.group, "member_id": self.id, "generation_id": self.generation} | {
            "group_instance_id": instance
        }

    def send_sync(self, assignments=None, version=4, **fields):
        listed = [{"member_id": member.id, "assignment": data} for member, data in (assignments or {}).items()]
        self.client.send("SyncGroup", version, assignments=listed, **self.identity(), **fields)

    def sync(self, assignments=None, version=4, **fields):
        self.send_sync(assignments, version, **fields)
        return self.client.receive()

    def form_group(self, assignment=b"everything"):
        self.join()
        assert self.sync({self: assignment}).error_code == Error.NONE
        return self

    def heartbeat(self, version=None, **overrides):
        return self.client.call("Heartbeat", version, **self.identity() | overrides).error_code

    def wait_for_rebalance(self):
        wait_until(lambda: self.heartbeat() == Error.REBALANCE_IN_PROGRESS, "a rebalance")

    def admit(self, newcomer):
        """Takes this stable group of one to a stable group of two."""
        newcomer.begin_join()
        self.wait_for_rebalance()
        self.join()
        assert newcomer.receive_join().error_code == Error.NONE
        assert self.sync({self: b"left", newcomer: b"right"}).assignment == b"left"
        assert newcomer.sync().assignment == b"right"

    def commit(self, topic, offset):
        return self.client.commit(self.group, topic, offset, member_id=self.id, generation=self.generation)

    def leave(self, version=None):
        members = [{"member_id": self.id}]
        answer = self.client.call("LeaveGroup", version, group_id=self.group, member_id=self.id, members=members)
        return answer.error_code or next((member.error_code for member in answer.members or []), Error.NONE)
