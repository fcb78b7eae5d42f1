"""What any earlier version stored opens whole."""

import contextlib
import json

import pytest

from harness import ROOT, Millrace, millrace_binary, run
from harness.zookeeper import ZooKeeper
from support import stored_sets
from support.batches import batch
from support.client import Client, Topic
from support.znodes import Znodes

pytestmark = pytest.mark.millrace_only

SETS = sorted(str(path.relative_to(stored_sets.FOLDER)) for path in stored_sets.FOLDER.glob("*/*.json"))


def formats_in(files):
    """The kind and the version of each file of Millrace's own."""
    return {(data[:4].decode(), int.from_bytes(data[4:6])) for data in files.values() if data.startswith(b"MR")}


def test_the_released_sets_are_kept():
    assert {"1-first-release/cluster.json", "1-first-release/single-node.json"} <= set(SETS)


def test_each_format_that_is_written_today_is_documented_and_in_a_set(tmp_path):
    written = set()
    with ZooKeeper(tmp_path) as zookeeper:
        for name, settings in [("single", {}), ("member", {"zookeeper.connect": zookeeper.connect})]:
            with Millrace(tmp_path / name, settings) as broker, Client(broker) as client:
                client.append(client.create_topic("events"), batch(b"value"))
            written |= formats_in(stored_sets.read_folder(broker.data_dir))
    assert {"MRCP", "MRML", "MRMV"} <= {kind for kind, _ in written}

    page = (ROOT / "docs" / "formats.md").read_text()
    assert [(kind, version) for kind, version in written if f"`{kind}`, {version} |" not in page] == []
    for name in SETS:
        written -= formats_in(stored_sets.unpack(json.loads((stored_sets.FOLDER / name).read_text())["files"]))
    assert not written, "Add a set: ./dev fixture NAME"


@pytest.mark.parametrize("name", SETS)
def test_a_stored_set_gives_the_answers_that_its_writer_gave(name, tmp_path):
    stored = json.loads((stored_sets.FOLDER / name).read_text())
    expected = stored["answers"]
    groups = expected["group_offsets"], expected["classic_groups"], expected["consumer_groups"]
    broker = Millrace(tmp_path / "broker", stored_sets.NOTHING_EXPIRES)
    if "access" in stored:
        broker.settings |= stored_sets.AUTHORIZING
    stored_sets.write_folder(broker.data_dir, stored_sets.unpack(stored["files"]))
    assert b" 0 damaged" in run([millrace_binary(), "log", "verify", broker.data_dir])

    with contextlib.ExitStack() as servers:
        if "znodes" in stored:
            zookeeper = servers.enter_context(ZooKeeper(tmp_path))
            with Znodes(zookeeper.servers[0]) as znodes:
                znodes.write_tree(stored_sets.unpack(stored["znodes"]))
            broker.settings["zookeeper.connect"] = zookeeper.connect
        # The second start reads what the first has written again in today's formats.
        for _ in range(2):
            with broker, Client(broker) as client:
                assert stored_sets.answers_of(client, *groups) == expected
                if "access" in stored:
                    assert stored_sets.access_of(client) == stored["access"]
            assert stored_sets.unseen_in(broker) == stored.get("unseen", [])
        with broker, Client(broker) as client:
            events = Topic("events", client.describe_topic("events").topic_id)
            client.wait_until_served(events)
            assert client.append(events, batch(b"new")) == len(expected["topics"]["events"]["partitions"][0]["records"])
            if "ledger" in expected["topics"]:
                stored_sets.transact(broker, [(b"new", True)])
    assert b" 0 damaged" in run([millrace_binary(), "log", "verify", broker.data_dir])
