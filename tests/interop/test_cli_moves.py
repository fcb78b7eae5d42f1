"""Who may plan moves, and what the commands say where nothing can move."""

import struct
import subprocess

import pytest

from authorization.users import ANN, LISTENER, User
from harness import millrace_binary
from support.acls import CLUSTER, Acl, set_acls
from support.consumer_member import exchange, string
from support.wire import Error

pytestmark = pytest.mark.millrace_only

PLAN_MOVES = 10202
SHOW, START, CANCEL, WATCH = range(4)


def test_looking_needs_describe_on_the_cluster_and_acting_needs_alter(guarded_broker, connect):
    ann = connect(guarded_broker, listener=LISTENER, login=ANN)

    def code_for(action):
        request = struct.pack(">bbi", 0, action, -1) + string("") + struct.pack(">h", -1)
        return exchange(ann, PLAN_MOVES, 0, request).number("h")

    def allowed():
        codes = {action: code_for(action) for action in (SHOW, START, CANCEL, WATCH)}
        assert set(codes.values()) <= {Error.NONE, Error.CLUSTER_AUTHORIZATION_FAILED}
        return [action for action, code in codes.items() if code == Error.NONE]

    with User.admin(guarded_broker) as admin:
        set_acls(admin, [])
        assert allowed() == []
        set_acls(admin, [Acl("Describe", CLUSTER, "kafka-cluster")])
        assert allowed() == [SHOW, WATCH]
        set_acls(admin, [Acl("Alter", CLUSTER, "kafka-cluster")])
        assert allowed() == [SHOW, START, CANCEL, WATCH]


def test_a_single_node_is_balanced_and_cannot_be_drained(broker, client, name):
    def run(line):
        command = [millrace_binary(), *line.split(), "-b", broker.bootstrap, "-X", "default.api.timeout.ms=60000"]
        done = subprocess.run(command, capture_output=True, text=True, timeout=120)
        return done.returncode, (done.stdout + done.stderr).splitlines()[-1]

    client.create_topic(name)
    node = client.call("Metadata", topics=[]).brokers[0].node_id
    assert run("cluster balance") == (0, "The cluster is balanced.")
    assert run("cluster balance --cancel") == (0, "No balance is under way.")
    assert run(f"topic alter {name} -r 1") == (0, f"Gave topic '{name}' 1 replica.")
    for line, status, words in [
        (f"cluster drain {node} --yes", 1, "add one first"),
        ("cluster drain --cancel --dry-run 1", 2, "no dry run"),
        (f"topic alter {name} -r 0", 2, "--replicas must be"),
        (f"topic alter {name} -r 2 -c retention.ms=5", 1, "replication factor must be"),
    ]:
        code, said = run(line)
        assert (code, words in said) == (status, True), said
    assert client.describe_configs(name)["retention.ms"].value != "5"
