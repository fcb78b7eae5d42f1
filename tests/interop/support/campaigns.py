"""Faults under running applications, and the checks that follow them. The tests and `./dev soak` share these."""

import logging
import random
from contextlib import ExitStack, closing, contextmanager

from harness import wait_until
from harness.cluster_logs import wait_until_identical
from support.applications import APPLICATIONS, PARTITIONS
from support.cluster_client import ClusterClient

log = logging.getLogger(__name__)


def checked(report):
    assert report.errors == [], report.errors
    return report


def wait_for_progress(applications):
    """Returns once every partition has acknowledged and delivered a record that was sent after this call."""
    for application, before in [(application, application.report().sent) for application in applications]:

        def passed(application=application, before=before):
            now = checked(application.report())
            return all(min(counts) > sent for sent, *counts in zip(before, now.acknowledged, now.consumed, strict=True))

        try:
            wait_until(passed, f"progress in {application.topic}", interval=0.05)
        except TimeoutError as failure:
            failure.add_note(f"Sent before: {before}. Now: {application.report()}")
            raise


def _verify(clients, application, topic):
    sent = checked(application.drain()).sent
    assert application.report().acknowledged == sent
    wait_until(lambda: checked(application.report()).consumed == sent, f"the consumer of {topic.name} to catch up")
    checked(application.finish())
    for partition, count in enumerate(sent):
        numbers = [int(value) for value in clients.values(topic, partition)]
        misplaced = next(((offset, number) for offset, number in enumerate(numbers) if offset != number), None)
        assert (len(numbers), misplaced) == (count, None)
        assert clients.committed(topic.name, topic, partition) == count
    batches = wait_until_identical(clients.cluster, topic.name)
    assert batches >= PARTITIONS
    log.info(
        "%s: %d records, each stored once and in order; %d batches alike on all replicas",
        topic.name,
        sum(sent),
        batches,
    )


@contextmanager
def applications_running(cluster, name):
    """Afterwards checks that nothing was lost, duplicated or reordered, and that the replicas are identical."""
    clients = ClusterClient(cluster)
    settings = {"min.insync.replicas": 2}
    topics = [clients.create_topic(f"{name}-{kind}", partitions=PARTITIONS, configs=settings) for kind in APPLICATIONS]
    with ExitStack() as stack:
        applications = [
            stack.enter_context(closing(start(cluster.bootstrap, topic.name)))
            for start, topic in zip(APPLICATIONS.values(), topics, strict=True)
        ]
        wait_for_progress(applications)
        yield applications
        cluster.heal()
        wait_for_progress(applications)
        for application, topic in zip(applications, topics, strict=True):
            _verify(clients, application, topic)


def kill_in_rounds(cluster, applications, rounds, seed):
    """Kills the leader of a random partition in odd rounds, and the controller in even ones.

    Half of the victims stay down until the applications have moved on. The others start again at once, which races
    their return against the failover.
    """
    choices = random.Random(seed)
    for number in range(1, rounds + 1):
        if number % 2:
            role, victim = "leader", cluster.leader(choices.choice(applications).topic, choices.randrange(PARTITIONS))
        else:
            role, victim = "controller", cluster.controller()
        log.info("round %d of %d: killing broker %d, a %s", number, rounds, victim, role)
        cluster.kill(victim)
        if number % 4 in (1, 2):
            wait_for_progress(applications)
        cluster.heal()
        wait_for_progress(applications)
