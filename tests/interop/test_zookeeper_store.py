"""The ZooKeeper client and store against real servers, and `millrace metadata`."""

import os
import re
import signal
import subprocess

import pytest

from harness import ROOT, Millrace, millrace_binary, wait_until
from harness.zookeeper import ZooKeeper
from support.batches import batch

pytestmark = pytest.mark.millrace_only

CONTRACT = ROOT / "build" / "asan" / "zookeeper_contract"


@pytest.fixture(scope="module")
def ensemble(tmp_path_factory):
    with ZooKeeper(tmp_path_factory.mktemp("ensemble"), 3) as running:
        yield running


def pause_until_expired(ensemble, pid):
    leader = ensemble.leader()
    wait_until(leader.ephemeral_count, "an ephemeral node")
    os.kill(pid, signal.SIGSTOP)
    try:
        wait_until(lambda: leader.ephemeral_count() == 0, "the sessions to expire", interval=0.2)
    finally:
        os.kill(pid, signal.SIGCONT)


@pytest.mark.parametrize(
    "suite", ["Real/ZooKeeperContract", "Real/StoreContract", "Real/SharedStoreContract", "Ensemble"]
)
def test_contract_on_three_servers(ensemble, suite):
    command = [CONTRACT, f"--gtest_filter={suite}.*", ensemble.start().connect]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    printed = []
    with subprocess.Popen(command, **pipes, text=True, errors="replace", bufsize=1) as program:
        faults = {
            "kill-leader": lambda: ensemble.leader().kill(),
            "start-all": ensemble.start,
            "wipe": ensemble.wipe,
            "pause-until-expired": lambda: pause_until_expired(ensemble, program.pid),
        }
        for line in program.stdout:
            printed.append(line)
            if line.startswith("fault: "):
                faults[line.split()[1]]()
                program.stdin.write("\n")
    text = "".join(printed)
    assert program.returncode == 0, text
    assert re.search(r"PASSED  \] [1-9]", text), text


def metadata(*args, code=0):
    done = subprocess.run(
        [millrace_binary(), "metadata", *args], capture_output=True, text=True, timeout=120, check=False
    )
    assert done.returncode == code, done.stderr
    return done.stdout if code == 0 else done.stderr


def topics_of(dump):
    return [line for line in dump.splitlines() if line.startswith(("topic ", "  setting "))]


@pytest.fixture
def single(start_broker, connect):
    """A running single node with a topic."""
    node = start_broker({"broker.rack": 'a" b\\c'})
    connect(node).create_topic("orders", 2, {"retention.ms": 123456789})
    return node


def test_dump_shows_a_data_folder_with_text_escaped(single):
    dump = metadata("dump", "--from", single.data_dir)
    assert re.search(r'^broker 1 state=live .* rack="a\\" b\\\\c" listener="PLAINTEXT://\S*:\d+"$', dump, re.M)
    assert re.search(r'^topic orders id=\S+ partitions=2\n  setting "retention.ms"="123456789"\n', dump, re.M)
    assert "\n  partition 1 leader=1 replicas=1 isr=1 " in dump


def test_backup_and_restore(ensemble, single, tmp_path, name):
    zookeeper = ("--zookeeper", f"{ensemble.start().connect}/{name}")
    first, second = tmp_path / "first", tmp_path / "second"
    assert "holds no metadata" in metadata("backup", first, *zookeeper, code=1)
    assert not first.exists()
    metadata("backup", first, "--from", single.data_dir)
    assert metadata("dump", "--from", first) == metadata("dump", "--from", single.data_dir)

    metadata("restore", first, *zookeeper)
    restored = metadata("dump", *zookeeper)
    assert "\ncontroller none " in restored
    assert topics_of(restored) == topics_of(metadata("dump", "--from", first)) != []
    assert "--overwrite" in metadata("restore", first, *zookeeper, code=1)
    assert metadata("dump", *zookeeper) == restored

    metadata("backup", second, *zookeeper)
    metadata("restore", second, "--overwrite", *zookeeper)
    replaced = metadata("dump", *zookeeper)
    assert replaced != restored
    assert topics_of(replaced) == topics_of(restored)


def test_a_migrated_node_restarts_as_a_member_with_its_records(ensemble, single, connect, name):
    address = f"{ensemble.start().connect}/{name}"
    client = connect(single)
    topic = client.create_topic("kept")
    assert client.produce(topic, batch(b"one", b"two")).base_offset == 0
    migrate = ("migrate", single.data_dir, "--zookeeper", address)
    assert "stop it first" in metadata(*migrate, code=1)
    single.stop()
    before = metadata("dump", "--from", single.data_dir)
    assert metadata(*migrate) == metadata(*migrate)
    assert re.sub(r"controller none .*\n", "", metadata("dump", "--zookeeper", address)) == before

    alone = subprocess.run(single._command(), capture_output=True, text=True, timeout=60, check=False)
    assert "set zookeeper.connect" in alone.stderr
    with Millrace(single.folder, {"zookeeper.connect": address}) as member:
        client = connect(member)
        client.wait_until_served(topic)
        assert client.append(topic, batch(b"three")) == 2
        assert client.read_values(topic) == [b"one", b"two", b"three"]
        assert "\ncontroller 1 " in metadata("dump", "--zookeeper", address)


def test_bad_input_is_named_and_changes_nothing(tmp_path, single):
    notes = tmp_path / "notes"
    notes.write_text("not a backup")
    assert "--zookeeper or --from" in metadata("dump", code=1)
    assert "is not host:port" in metadata("dump", "--zookeeper", "127.0.0.1:port", code=1)
    assert "holds no Millrace metadata" in metadata("dump", "--from", tmp_path, code=1)
    assert str(notes) in metadata("dump", "--from", notes, code=1)
    assert "is not a backup" in metadata("backup", notes, "--from", single.data_dir, code=1)
    assert notes.read_text() == "not a backup"
