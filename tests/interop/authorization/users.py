"""A broker with an authorizer, and who uses it."""

from harness import Login, Security
from support.client import Client
from support.jar_messages import newest_message_class
from support.transactions import Transactor

LISTENER = "SASL"
ANN, BOB, ROOT = (Login(name, f"{name}-secret") for name in ("ann", "bob", "root"))
SECURITY = Security(
    {LISTENER: "SASL_PLAINTEXT"},
    plain_users={login.user: login.password for login in (ANN, BOB, ROOT)},
    authorizer=True,
    super_users=["User:root"],
)
SETTINGS = {
    "group.consumer.assignment.interval.ms": 0,
    "group.initial.rebalance.delay.ms": 0,
    "offsets.topic.num.partitions": 1,
    "transaction.state.log.num.partitions": 1,
}


class User(Client):
    """Speaks every version that Kafka does."""

    message_class = staticmethod(newest_message_class)

    def versions(self, api):
        oldest = max(self.advertised(api)[0], self.message_class(f"{api}Request").valid_versions[0])
        return range(oldest, self.newest(api) + 1)


def start_coordinators(broker):
    with User.admin(broker) as admin:
        admin.wait_for_coordinator("first")
        Transactor(admin, "first").started()
