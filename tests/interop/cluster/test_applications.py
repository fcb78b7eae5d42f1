"""Java and librdkafka applications with acks=-1, while brokers fail. `applications_running` checks the outcome."""

import pytest

from support.campaigns import applications_running, kill_in_rounds, wait_for_progress

pytestmark = pytest.mark.timeout(600)


def test_killing_leaders_and_the_controller_loses_duplicates_and_reorders_nothing(cluster, name):
    with applications_running(cluster, name) as applications:
        kill_in_rounds(cluster, applications, rounds=4, seed=1)


def test_rolling_restart_shows_applications_no_error(cluster, name):
    with applications_running(cluster, name) as applications:
        for node in cluster.brokers:
            cluster.stop(node)
            wait_for_progress(applications)
            cluster.heal()


def test_controller_that_wakes_from_a_pause_harms_nothing(cluster, name):
    with applications_running(cluster, name):
        sleeper = cluster.controller()
        with cluster.paused(sleeper):
            cluster.wait_for(
                lambda view: all(sleeper not in p.isr for p in view.topics[f"{name}-java"]),
                "the paused controller to leave every ISR",
                [f"{name}-java"],
            )
