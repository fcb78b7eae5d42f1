"""The manual's tours, command by command. The README's commands run in test_packages.py."""

import pytest

from harness import Millrace
from support.transcripts import check, transcript

pytestmark = pytest.mark.millrace_only


def test_getting_started(tmp_path):
    with Millrace(tmp_path) as broker:
        for command, shown in transcript("getting-started.md"):
            check(command, shown, broker.bootstrap)


def test_concepts(new_cluster):
    cluster = new_cluster().start()
    for command, shown in transcript("concepts.md"):
        if command.startswith("./dev cluster "):
            action, node = command.split()[2:]
            getattr(cluster, action)(int(node))
            cluster.wait_for(lambda view: view.brokers == set(cluster.serving), "the brokers to notice")
            if action == "start":
                cluster.wait_until_in_sync()
        else:
            check(command, shown, cluster.bootstrap)
            if command.startswith("millrace topic create "):
                cluster.wait_until_in_sync(command.split()[3])
