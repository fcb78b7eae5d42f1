"""A broker of a cluster loses a disk, and another's fills up."""

import pytest

from harness import wait_until
from support.client import MIB
from support.cluster_client import ClusterClient
from support.small_disk import small_disk, take_all_space

pytestmark = pytest.mark.millrace_only


def test_leadership_leaves_a_failed_folder_and_a_full_disk(new_cluster, tmp_path):
    with small_disk(tmp_path / "disk", 16 * MIB) as disk:
        cluster = new_cluster()
        extra = tmp_path / "extra"
        cluster.brokers[1].settings["log.dirs"] = f"{cluster.brokers[1].data_dir},{extra}"
        cluster.brokers[2].settings["log.dirs"] = str(disk / "data")
        cluster.start()
        clients = ClusterClient(cluster)
        spared = clients.create_topic("spared", [1, 2, 3])
        struck = clients.create_topic("struck", [1, 2, 3])
        clients.append(struck, b"before")

        extra.rename(tmp_path / "away")
        cluster.wait_for_partition("struck", lambda now: now.leader == 2 and now.isr == {2, 3}, "broker 2 to lead")
        wait_until(lambda: clients.details(struck, 3).offline_replicas == [1], "broker 3 to show the offline replica")
        clients.append(struck, b"without the folder")
        assert cluster.partition(spared.name).leader == 1
        assert cluster.partition(spared.name).in_sync

        cluster.kill(1)
        (tmp_path / "away").rename(extra)
        cluster.heal()
        filler = take_all_space(disk)
        cluster.wait_for_partition("struck", lambda now: now.leader == 1 and now.isr == {1, 3}, "broker 1 to lead")
        clients.append(struck, b"without space")
        filler.unlink()
        cluster.wait_until_in_sync()
        assert clients.values(struck) == [b"before", b"without the folder", b"without space"]
