"""What the tour shows, in order. A scene may use the topics of those before it."""

from collections.abc import Callable
from contextlib import ExitStack

from demo.stage import Stage, ask, words_of
from harness import wait_until
from harness.programs import Program, kill_after

ORDERS = [("ann", "tea"), ("bob", "rye"), ("joe", "oats"), ("ann", "milk"), ("bob", "salt"), ("joe", "figs")]
PAYMENTS = 20_000
SHOW_REPLICAS = "millrace topic describe payments | grep -A1 ^PARTITION"
EXPLAINED = (0, 3)  # `explain` exits with 3 when it finds a problem.


def keys_choose_partitions(stage: Stage) -> None:
    stage.say("A topic is split into partitions, each an ordered log. A record's key chooses its partition.")
    stage.run("millrace topic create orders --partitions 3 --replicas 3")
    stage.run(f"printf '%s\\n' {' '.join(map(':'.join, ORDERS))} | millrace produce orders --key-separator :")
    rows = [line.split() for line in stage.run("millrace consume orders --exit --format 'partition %p  %k %s\\n'")]
    placed = {(key, partition) for _, partition, key, _ in rows}
    stage.check("Each of the three keys has one partition.", sorted(key for key, _ in placed), ["ann", "bob", "joe"])
    stage.check(
        "Each customer's orders are in the order sent.",
        sorted(((key, value) for *_, key, value in rows), key=lambda order: order[0]),
        sorted(ORDERS, key=lambda order: order[0]),
    )


def every_group_gets_everything(stage: Stage) -> None:
    def read(group: str) -> list[str]:
        return sorted(stage.run(f"millrace consume orders --group {group} --from-beginning --exit | xargs")[0].split())

    stage.say("Reading deletes nothing. Each group keeps its own place in the log.")
    everything = sorted(value for _, value in ORDERS)
    stage.check("Both groups got all six orders.", [read("billing"), read("shipping")], [everything, everything])
    stage.check("Billing had committed its place, so it got nothing twice.", read("billing"), [])


def settled_shares(group: str, size: int) -> dict[str, list[int]]:
    """The partitions of each member, by client id, once the group is stable at that size."""

    def shares() -> dict[str, list[int]] | None:
        if group not in [each["group"] for each in ask("millrace group list")]:
            return None
        [found] = ask(f"millrace group describe {group}")
        if found["state"] != "Stable" or len(found["members"]) != size:
            return None
        return {
            member["client_id"]: [p["partition"] for p in found["partitions"] if p["member"] == member["member"]]
            for member in found["members"]
        }

    return wait_until(shares, f"{size} members in {group}", interval=0.1)


def a_group_rebalances(stage: Stage) -> None:
    workers: dict[str, Program] = {}
    sizes = []

    def show_shares() -> None:
        shares = sorted(settled_shares("packing", len(workers)).items())
        stage.show_output(["    ".join(f"{name} has {held or 'none'}" for name, held in shares)])
        sizes.append(sorted((len(held) for _, held in shares), reverse=True))

    stage.say("Within a group, each partition has one reader. Members join one by one, and the group rebalances.")
    with ExitStack() as running:
        for name in ("w1", "w2", "w3", "w4"):
            command = f"millrace consume orders --group packing -X client.id={name} -X heartbeat.interval.ms=200"
            workers[name] = running.enter_context(stage.start(command))
            show_shares()
        stage.check(
            "Three partitions keep three busy; the fourth waits.", sizes, [[3], [2, 1], [1, 1, 1], [1, 1, 1, 0]]
        )
        for name in ("w1", "w2", "w3"):
            stage.show_command(f"kill {workers[name].pid}  # {name}")
            workers.pop(name).stop()
            show_shares()
        stage.check("The others took over each time, until w4 had all.", sizes[4:], [[1, 1, 1], [2, 1], [3]])
        stage.say("Why has this group been rebalancing? Ask.")
        stage.run("millrace explain group packing --watch 1s | sed -n 1,6p", EXPLAINED)


def a_follower_leaves_and_rejoins(stage: Stage) -> None:
    cluster = stage.cluster
    stage.say("One replica leads and the others copy it. Those that keep up are the in-sync set, or ISR.")
    stage.run("millrace topic create payments --partitions 1 --replicas 3")
    cluster.wait_until_in_sync("payments")
    leader = cluster.leader("payments")
    follower = next(node for node in cluster.brokers if node not in (leader, cluster.controller()))

    stage.kill_broker(follower)
    shrunk = cluster.wait_for_partition("payments", lambda p: follower not in p.isr, "a smaller ISR")
    stage.run(SHOW_REPLICAS)
    stage.check(f"Follower {follower} has left the ISR.", shrunk.isr, set(cluster.brokers) - {follower})
    stage.run("echo 0 | millrace produce payments")
    stage.check("Two replicas are enough to go on writing.", payments(), [0])
    stage.run("millrace explain topic payments", EXPLAINED)

    stage.say(f"Broker {follower} starts again.")
    cluster.heal()
    stage.run(SHOW_REPLICAS)
    stage.check("It has caught up and is back in the ISR.", cluster.partition("payments").isr, set(cluster.brokers))


def payments() -> list[int]:
    return [int(record["value"]) for record in ask("millrace consume payments --exit")]


def a_leader_dies(stage: Stage) -> None:
    def numbers(first: int, last: int) -> str:
        return "".join(f"{number}\n" for number in range(first, last + 1))

    cluster = stage.cluster
    leader = cluster.leader("payments")
    stage.say(
        f"With acks=-1, a record counts only once the whole ISR has it. A producer is fed the numbers 1 to {PAYMENTS},"
        " and halfway through them the leader is killed."
    )
    with stage.start("millrace produce payments -X acks=-1") as producer:
        producer.feed(numbers(1, PAYMENTS // 4))
        producer.wait_until(lambda: len(payments()) > 1, "the first payments")
        producer.feed(numbers(PAYMENTS // 4 + 1, PAYMENTS // 2))
        stage.kill_broker(leader)
        producer.feed(numbers(PAYMENTS // 2 + 1, PAYMENTS))
        producer.finish()
        stage.show_output(producer.errors().splitlines())
    successor = cluster.leader("payments")
    stage.run(SHOW_REPLICAS)
    stage.check(f"Broker {successor} leads in place of broker {leader}.", successor != leader, True)
    stage.check("Every number is there, once and in order.", payments(), list(range(PAYMENTS + 1)))
    stage.say(f"Broker {leader} starts again.")
    cluster.heal()


def jobs_done_through_a_crash(stage: Stage, example: str) -> str:
    """Gives the example six jobs in one batch, kills it after the third, adds a seventh and starts it again."""
    topic = example.replace("commit_", "jobs-")
    command = f"{example} $MILLRACE_BROKERS {topic} {topic} worker"
    ask(f"millrace topic create {topic} --partitions 1")
    stage.run(f"seq 6 | millrace produce {topic} -X linger.ms=1000")
    stage.show_command(f"{command}  # kill -9 after job 3")
    [before] = stage.show_output([" ".join(kill_after(words_of(command), len("1\n2\n3\n")))])
    stage.run(f"echo 7 | millrace produce {topic}")
    with stage.start(command) as restarted:
        restarted.wait_for_line("7")
        [after] = stage.show_output([" ".join(restarted.stop())])
    return f"{before} | {after}"


def the_two_commit_orders(stage: Stage) -> None:
    stage.say("A consumer can die between handling records and committing its place. These two are from examples/.")
    done = jobs_done_through_a_crash(stage, "commit_after")
    stage.check("Commit after is at least once: jobs 1 to 3 were done twice.", done, "1 2 3 | 1 2 3 4 5 6 7")
    stage.say("Now the other order.")
    done = jobs_done_through_a_crash(stage, "commit_before")
    stage.check("Commit before is at most once: jobs 4 to 6 were never done.", done, "1 2 3 | 7")


SCENES: dict[str, Callable[[Stage], None]] = {
    "Keys choose partitions": keys_choose_partitions,
    "Every group gets every record": every_group_gets_everything,
    "A group rebalances": a_group_rebalances,
    "A follower leaves the ISR and rejoins": a_follower_leaves_and_rejoins,
    "A leader is killed": a_leader_dies,
    "The two commit orders": the_two_commit_orders,
}
