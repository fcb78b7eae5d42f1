"""zookeeper.digest and zookeeper.set.acl, against a real ZooKeeper."""

import os
import subprocess

import pytest

from harness import Millrace, millrace_binary, wait_until
from harness.zookeeper import ZooKeeper
from support.znodes import NO_AUTH, Znodes

pytestmark = pytest.mark.millrace_only

DIGEST = "brokers:right: secret"
PRIVATE = {"zookeeper.digest": DIGEST, "zookeeper.set.acl": "true"}


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with ZooKeeper(tmp_path_factory.mktemp("zookeeper")) as running:
        yield running.servers[0]


def assert_private(server, root):
    with Znodes(server, DIGEST) as member:
        paths = member.paths(root)
    assert f"{root}/head" in paths
    for digest in (None, "brokers:wrong"):
        with Znodes(server, digest) as stranger:
            for path in paths:
                assert stranger.outcomes(path) == {NO_AUTH}, path
            assert {stranger.try_delete(path) for path in paths[1:]} == {NO_AUTH}


def metadata(*args, digest=None):
    variables = os.environ | ({"KAFKA_ZOOKEEPER_DIGEST": digest} if digest else {})
    command = [millrace_binary(), "metadata", *args]
    return subprocess.run(command, env=variables, capture_output=True, text=True, timeout=120, check=False)


def test_old_and_new_nodes_become_private(server, tmp_path, connect, name):
    address, root = f"{server.address}/{name}", f"/{name}/millrace"
    with Millrace(tmp_path, {"zookeeper.connect": address, "zookeeper.digest": DIGEST}) as broker:
        connect(broker).create_topic("before")
        with Znodes(server) as stranger:
            assert all(stranger.can_read(path) for path in stranger.paths(root))
        assert "zookeeper.set.acl=true" in broker.log_text()
        broker.stop()
    with Millrace(tmp_path, {"zookeeper.connect": address, **PRIVATE}) as broker:
        connect(broker).create_topic("after")
        assert_private(server, root)
        assert "right: secret" not in broker.log_text()
        dump = metadata("dump", "--zookeeper", address, digest=DIGEST).stdout
        assert "topic before " in dump
        assert "topic after " in dump


def test_the_tools_log_in_and_a_wrong_digest_is_named(server, start_broker, tmp_path, name):
    address, root = f"{server.address}/{name}", f"/{name}/millrace"
    single = start_broker()
    single.stop()
    migrate = ("migrate", single.data_dir, "--zookeeper", address)
    assert metadata(*migrate, digest=DIGEST).returncode == 0
    assert_private(server, root)

    restore = ("restore", single.data_dir, "--overwrite", "--zookeeper", address)
    for command in (migrate, restore, ("dump", "--zookeeper", address)):
        assert f"denies {root} to a client that does not log in" in metadata(*command).stderr
        refusal = metadata(*command, digest="brokers:hunter2").stderr
        assert f"denies {root} to user brokers with this password: set zookeeper.digest" in refusal
        assert "hunter2" not in refusal
    (tmp_path / "login.properties").write_text(f"zookeeper.digest={DIGEST}\n")
    assert metadata(*restore, "--config", tmp_path / "login.properties").returncode == 0
    assert_private(server, root)

    broker = Millrace(single.folder, {"zookeeper.connect": address, **PRIVATE, "zookeeper.digest": "brokers:hunter2"})
    broker.start(wait=False)
    try:
        wait_until(lambda: f"denies {root} to user brokers" in broker.log_text(), "the broker to name the cause")
    finally:
        broker.kill()
    assert "hunter2" not in broker.log_text()
