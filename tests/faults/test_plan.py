"""A plan follows from its seed, and stays within what acks=-1 promises to survive."""

import itertools

from faults.plan import ENDINGS, KINDS, ON_DISKS, ON_LINKS, ROUND_FAULTS, Action, plan_round, spared_in

ROUNDS = [(seed, number, plan_round(seed, number)) for seed in range(20) for number in range(1, 26)]


def test_the_seed_decides():
    assert plan_round(7, 3) == plan_round(7, 3)
    assert len({tuple(faults) for _, _, faults in ROUNDS}) == len(ROUNDS)


def test_every_kind_comes_before_any_repeats():
    for _, _, faults in ROUNDS:
        assert sorted(fault.kind for fault in faults[: len(KINDS)]) == sorted(KINDS)


def test_a_round_wipes_one_broker_and_not_on_a_full_disk():
    for _, _, faults in ROUNDS:
        [wipe] = [fault for fault in faults if fault.action == Action.WIPE]
        assert len(wipe.targets) == 1
        assert all(f.end < wipe.start for f in faults if f.action in ON_DISKS and f.targets == wipe.targets)


def test_a_process_has_one_fault_at_a_time():
    for _, _, faults in ROUNDS:
        on_processes = [fault for fault in faults if fault.action not in ON_DISKS + ON_LINKS]
        for first, second in itertools.combinations(on_processes, 2):
            assert first.end < second.start or not {*first.targets} & {*second.targets}


def test_the_spared_broker_lives():
    for seed, number, faults in ROUNDS:
        assert not any(spared_in(seed, number) in fault.targets for fault in faults if fault.action in ENDINGS)


def test_what_cannot_be_done_is_left_out():
    faults = plan_round(1, 1, ON_LINKS)
    assert len(faults) == ROUND_FAULTS
    assert {fault.action for fault in faults} == set(Action) - set(ON_LINKS)


def test_an_hour_has_room_for_500_faults():
    seconds_to_begin_and_settle = 90
    seconds = sum(max(fault.end for fault in faults) + seconds_to_begin_and_settle for _, _, faults in ROUNDS)
    assert ROUND_FAULTS * len(ROUNDS) / seconds * 3600 > 500
