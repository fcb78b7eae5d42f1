"""The web console in Chromium, against live brokers. An error in the browser's console fails the test."""

import re
from datetime import UTC, datetime

import confluent_kafka
import pytest
from playwright.sync_api import expect

from authorization.users import ANN, ROOT, SECURITY
from harness import wait_until
from harness.certificates import Authority
from harness.cluster_kinds import MillraceCluster
from harness.millrace import Millrace
from support.acls import GROUP, TOPIC, Acl, listed_acls, set_acls
from support.batches import Record, batch, now_ms
from support.client import MIB, Topic, produce_request
from support.cluster_client import ClusterClient
from support.console import chromium, new_tab
from support.small_disk import small_disk
from support.transactions import Transactor, stable_offset
from support.web import https_settings
from support.wire import Error

pytestmark = pytest.mark.millrace_only

SETTINGS = {
    "group.initial.rebalance.delay.ms": 0,
    "offsets.topic.num.partitions": 1,
    "transaction.state.log.num.partitions": 1,
}
MARKUP = "<img src=x onerror=alert(1)><u>"


@pytest.fixture(scope="module")
def browser():
    with chromium() as running:
        yield running


@pytest.fixture(scope="module")
def shared_cluster(tmp_path_factory):
    """This file's own, since the pages count every topic and group."""
    with MillraceCluster(tmp_path_factory.mktemp("console"), SETTINGS) as running:
        yield running


@pytest.fixture
def tab(browser, tmp_path):
    """Ask for it after the brokers, so that it closes before they do. A failed test leaves a screenshot."""
    with new_tab(browser) as console:
        yield console
        console.page.screenshot(path=tmp_path / "last.png")
    assert console.errors == []


@pytest.fixture
def console(cluster, tab):
    return tab.at(cluster.brokers[1])


def local_time(ms):
    return datetime.fromtimestamp(ms // 1000, UTC).isoformat().removesuffix("+00:00").removesuffix(":00")


def test_overview_charts_the_traffic_of_every_broker(console, clients, name):
    topic = clients.create_topic(name, [3, 2, 1])
    console.open("")
    console.sees("Healthy")
    expect(console.stat("Brokers up")).to_have_text("3 of 3")
    expect(console.column("Brokers", 2)).to_have_text([re.compile(f"127.0.0.1:.* rack-{n}") for n in (1, 2, 3)])
    expect(console.column("Brokers", 9)).to_have_text([re.compile(r"\d+.* [KMGT]iB")] * 3)

    def figures():
        clients.append(topic, *[bytes(100)] * 100)
        rates = console.page.locator(".chart .legend b").all_text_contents()
        return [bool(re.search("[1-9]", rate)) for rate in rates]

    # In, Out, and then the records of each broker. Copies between brokers do not count.
    wait_until(lambda: figures() == [True, False, False, False, True], "rates", interval=0.3)
    console.wait_for_paint(console.role("region", "Records in"), "--line-2")
    console.press("Switch theme")
    console.wait_for_paint(console.role("region", "Records in"), "--line-2")
    console.page.reload()
    expect(console.page.locator("html")).to_have_attribute("data-theme", "dark")
    licences = console.page.request.get(console.address + console.role("link", "Licences").get_attribute("href"))
    assert re.search("preact.*Permission is hereby granted.*uplot.*Permission is hereby granted", licences.text(), re.S)


def test_a_topic_is_created_and_written_to(console, clients, cluster, name):
    console.open("topics")
    console.press("Create topic")
    console.fill({"Name": name, "Partitions": "3", "Replicas": "4", "Retention": "1 day"})
    console.fill({"Other configs": "max.message.bytes=4096"})
    console.allowed = {400}
    console.press("Create")
    expect(console.page.get_by_role("dialog").get_by_role("alert")).to_contain_text(re.compile("replica", re.I))
    console.fill({"Replicas": "2"})
    console.press("Create")
    expect(console.stat("Partitions")).to_have_text("3 × 2 replicas")  # noqa: RUF001
    console.sees("No records")
    console.follow("Configs")
    expect(console.column("Configs", 3).filter(has_text="Set on topic")).to_have_count(2)
    expect(console.column("Configs", 2)).to_contain_text(["4096 4 KiB", "86400000 1 d"])

    with clients.at() as client:
        topic = Topic(name, client.describe_topic(name).topic_id)
    # The console makes one try at a write, so the new leader must be ready.
    cluster.wait_until_in_sync(name)
    assert clients.values(topic, 2) == []
    console.press("Produce record")
    console.fill({"Key": "00 f", "Key is": "Hex", "Value": '{"id":9007199254740993,\n"é":[]}', "Partition": "2"})
    console.press("Produce")
    console.sees("The key is not pairs of hex digits")
    console.fill({"Key": "00 ff", "Headers": "trace=a=b"})
    console.press("Produce")
    expect(console.role("region", "Value").locator("pre")).to_have_text('{\n  "id": 9007199254740993,\n  "é": []\n}')
    expect(console.role("region", "Key").locator("pre")).to_contain_text("0000  00 ff")
    console.press("Produce record")
    console.fill({"Partition": "2"})
    console.page.get_by_label("Tombstone").check()
    console.press("Produce")
    console.sees("Partition 2, offset 1")
    with clients.at_leader(topic, 2) as leader:
        assert [record for stored in leader.read_batches(topic, 2) for record in stored.records] == [
            Record(b"\0\xff", '{"id":9007199254740993,\n"é":[]}'.encode(), (("trace", b"a=b"),)),
            Record(None, None),
        ]

    console.follow("Partitions")
    expect(console.column("Partitions", 6)).to_have_text(["0", "0", "2"])
    expect(console.column("Partitions", 3)).to_have_text([str(cluster.leader(name, i)) for i in range(3)])
    console.open("topics", q=name)
    expect(console.column("Topics", 1)).to_have_text([name])
    console.fill({"Filter topics": "no such name"})
    console.sees("No topic matches")
    console.page.keyboard.press("Control+k")
    console.role("combobox", "Topic or group").fill(name)
    expect(console.page.get_by_role("option")).to_have_count(1)
    console.page.keyboard.press("Enter")
    expect(console.page).to_have_title(f"{name} · Millrace")


def test_records_are_paged_searched_sought_and_tailed(console, clients, name):
    """Record n has the nth timestamp. The partitions take uneven turns, so the order needs a true merge."""
    topic, began = clients.create_topic(name, partitions=3), (now_ms() // 1000 - 600) * 1000
    homes = [0 if n >= 70 else n % 3 for n in range(130)]
    values = [f"record {n}" + " Needle" * (n % 40 == 1) for n in range(130)]
    for partition in range(3):
        mine = [n for n, home in enumerate(homes) if home == partition]
        records = batch(*(values[n].encode() for n in mine), timestamps=[began + 1000 * n for n in mine], form="zstd")
        with clients.at_leader(topic, partition) as leader:
            leader.append(topic, records, partition)

    console.open("topic", name=name)
    for start, order in (("Newest first", values[::-1]), ("Oldest first", values)):
        console.fill({"Start from": start})
        console.press("Read")
        for shown in (50, 100):
            console.sees(re.compile(f"^{shown} records$"))
            console.press("Load more")
        console.sees("130 records · no more")
        assert console.all_values() == order

    console.fill({"Start from": "From time", "Time": local_time(began + 127_000)})
    console.press("Read")
    expect(console.values()).to_have_text(values[127:])
    console.fill({"Start from": "Newest first", "Search records": "nEEDLE"})
    console.press("Read")
    console.sees("4 records · 130 searched · no more")
    assert sorted(console.all_values()) == sorted(values[1::40])
    expect(console.page.locator("mark")).to_have_text(["Needle"] * 4)

    console.press("Live tail")
    for partition, value in enumerate((b"a needle", b"hay", b"one more needle")):
        clients.append(topic, value, partition=partition)
    expect(console.values().first).to_have_text("one more needle")
    console.sees("6 records · 133 searched")

    console.fill({"Search records": "", "Partition": "1", "Start from": "From offset", "Offset": "5"})
    console.press("Read")
    expect(console.role("region", "Value").locator("pre")).to_have_text("record 16")
    console.page.reload()
    expect(console.role("region", "Value").locator("pre")).to_have_text("record 16")
    console.fill({"Offset": "9007199254740993"})
    console.press("Read")
    console.follow("Find out why")
    expect(console.page.get_by_role("article")).to_contain_text([re.compile("not_written.*9,?007,?199,?254,?740,?993")])


def test_a_lone_broker_shows_transactions_and_keeps_up_with_a_flood(start_broker, connect, tab):
    broker = start_broker(SETTINGS)
    client, console = connect(broker), tab.at(broker)
    for page, text in (("topics", "No topics yet"), ("map", "No partitions yet"), ("groups", "No groups yet")):
        console.open(page)
        console.sees(text)
    topic = client.create_topic("ledger")
    producer = Transactor(client, "ledger").started()
    for value, commits in ((b"kept", True), (b"aborted", False)):
        producer.write(topic, value)
        producer.finish(commits)
    wait_until(lambda: stable_offset(client, topic) == 4, "the markers")
    producer.write(topic, b"open")

    console.open("topic", name="ledger")
    expect(console.values()).to_have_text(["open", "aborted", "kept"])
    console.page.get_by_label("Committed only").check()
    console.press("Read")
    expect(console.values()).to_have_text(["kept"])
    console.sees("a transaction is open")
    producer.finish(True)
    console.press("Live tail")
    expect(console.values()).to_have_text(["open", "kept"])
    client.append(topic, batch(*(b"%d" % n for n in range(3000))))
    expect(console.values().first).to_have_text("2999")
    console.sees("1,000 records · 2,000 skipped to keep up")

    console.allowed = {"net", 503}
    broker.stop()
    console.sees("The broker that serves this console does not answer. This is how things stood at")
    broker.start()
    expect(console.page.get_by_text("does not answer")).to_have_count(0)


def test_a_group_is_watched_and_reset(console, clients, cluster, name):
    topic, began = clients.create_topic(name, partitions=2), (now_ms() // 1000 - 600) * 1000
    for partition in range(2):
        with clients.at_leader(topic, partition) as leader:
            leader.append(topic, batch(*[b"x"] * 10, timestamps=range(began, began + 10_000, 1000)), partition)
        clients.commit(name, topic, 4 + partition, partition)
    config = {"bootstrap.servers": cluster.bootstrap, "group.id": name, "client.id": "reader"}
    consumer = confluent_kafka.Consumer(config | {"enable.auto.commit": False})
    try:
        consumer.subscribe([name])
        wait_until(lambda: consumer.poll(0.1) is not None, "the consumer to join")
        console.open("topic", name=name, tab="groups")
        expect(console.column("Groups", 6)).to_have_text(["11"])
        console.open("groups", q=name)
        expect(console.column("Groups", 5)).to_have_text(["1"])
        console.follow(name)
        expect(console.column("Positions", 6)).to_have_text(["6", "5"])
        expect(console.column("Positions", 3)).to_have_text(["reader"] * 2)
        expect(console.role("region", "Lag").locator(".legend")).to_have_text(f"{name} 11")
        console.wait_for_paint(console.role("region", "Lag"), "--line-0")
        console.follow("Members")
        expect(console.column("Members", 5)).to_have_text(["2"])
        console.follow("Rebalances")
        expect(console.role("list", "Rebalances")).to_contain_text("Joined")
        console.press("Reset offsets")
        console.sees("Stop its consumers first")
        expect(console.role("button", "Preview")).to_be_disabled()
        console.page.keyboard.press("Escape")
    finally:
        consumer.close()
    expect(console.stat("Members")).to_have_text("0")
    console.follow("Explain")
    expect(console.page.get_by_role("article")).to_contain_text(["no_members"])
    console.follow("Partitions")

    def commits():
        return [clients.committed(name, topic, partition) for partition in range(2)]

    console.press("Reset offsets")
    for fields, targets in (
        ({"Move to": "The oldest record"}, ["0", "0"]),
        ({"Move to": "The end"}, ["10", "10"]),
        ({"Move to": "A time", "Time": local_time(began + 7000)}, ["7", "7"]),
        ({"Move to": "An offset", "Offset": "99", "Partition": "1"}, ["10"]),
        ({"Move to": "Back or ahead by a count", "Count": "-3", "Partition": ""}, ["1", "2"]),
    ):
        console.fill(fields)
        console.press("Preview")
        expect(console.column("Preview", 4)).to_have_text(targets)
    expect(console.role("button", "Cancel")).to_be_focused()
    assert commits() == [4, 5]
    console.press("Reset 2 partitions")
    expect(console.stat("Lag")).to_have_text("17")
    assert commits() == [1, 2]


def test_names_and_records_are_only_ever_text(console, clients, cluster, name):
    topic = clients.create_topic(name, partitions=2)
    hostile, shown = f"{MARKUP}/../?a=b&c#%+\u202e\x1b", MARKUP + r"/../?a=b&c#%+\u{202E}\x1B"
    records = Record(hostile.encode(), hostile.encode(), ((hostile, hostile.encode()),)), Record(b"", b"\xff<u>")
    clients.append(topic, *records, b"long" * 20_000)
    clients.commit(hostile, topic, 2**53 + 1)

    def is_inert():
        console.sees(shown)
        assert "\u202e" not in console.page.locator("body").inner_text() + console.page.title()
        expect(console.page.locator("main :is(img, u), dialog :is(img, u)")).to_have_count(0)

    console.open("topic", name=name)
    expect(console.values()).to_have_text([re.compile("^(long)+…$"), "hex ff 3c 75 3e", shown])
    expect(console.column("Records", 4)).to_have_text(["null", "empty", shown])
    console.press("2")
    console.sees("the first 64 KiB of 78.1 KiB")
    console.press("0")
    expect(console.role("region", "Headers").locator("dt, dd")).to_have_text([shown] * 2)
    is_inert()
    console.open("groups", q=MARKUP)
    console.column("Groups", 1).get_by_role("link").click()
    expect(console.column("Positions", 4)).to_have_text(["9007199254740993"])
    expect(console.page).to_have_title(f"{shown} · Millrace")
    console.press("Reset offsets")
    console.press("Preview")
    expect(console.column("Preview", 5)).to_have_text(["Back 9,007,199,254,740,993", "First commit"])
    console.sees("These counts do not include 1 partition with no commit yet")
    console.press("Reset 2 partitions")
    expect(console.stat("Lag")).to_have_text("3")
    is_inert()

    console.open("explain")
    console.fill({"Kind": "Group"})
    console.role("combobox", "Name").fill(hostile)
    console.press("Explain")
    expect(console.page.get_by_role("article")).to_contain_text(["no_members"])
    expect(console.role("region", "Findings")).to_contain_text(MARKUP)
    expect(console.page.locator("main :is(img, u)")).to_have_count(0)

    config = {"bootstrap.servers": cluster.bootstrap, "group.id": name, "client.id": hostile}
    consumer = confluent_kafka.Consumer(config | {"auto.offset.reset": "earliest"})
    try:
        consumer.subscribe([name])
        wait_until(lambda: consumer.poll(0.1) is not None, "the consumer to join")
        for section in ("positions", "members", "rebalances"):
            console.open("group", name=name, tab=section)
            expect(console.page.locator(".tabs [aria-current]")).to_have_attribute("href", re.compile(section))
            is_inert()
    finally:
        consumer.close()
    console.allowed = {400, 404}
    console.open("topic", name=hostile)
    expect(console.page.get_by_role("alert")).to_be_visible()
    is_inert()


def test_a_dead_broker_shows_on_every_page(cluster, clients, roles, name, tab):
    dead, console = roles.first, tab.at(cluster.brokers[roles.second])
    topic = clients.create_topic(name, [dead, roles.second], [roles.second, roles.controller])
    clients.create_topic(f"{name}-alone", [dead])
    clients.append(topic, b"survivor")
    console.open("map", q=name)
    board, chosen = console.role("application", "Partition map"), console.role("status", "Chosen partition")
    console.wait_for_paint(board, "--follower")
    assert console.pixels(board, "--behind") == 0
    board.locator("canvas").first.hover(position={"x": 38, "y": 18})
    expect(chosen).to_contain_text(re.compile(f"{name} partition 1 .* Leader {roles.second}"))

    console.allowed = {503}
    cluster.kill(dead)
    expect(board).to_contain_text(f"Broker {dead} Down")
    console.wait_for_paint(board, "--behind")
    console.wait_for_paint(board, "--offline")
    board.press("Home")
    expect(chosen).to_contain_text(f"Leader {roles.second}, ISR {roles.second}")
    board.press("ArrowDown")
    expect(chosen).to_contain_text(re.compile(f"{name}-alone partition 0 .* No leader"))
    board.press("Enter")
    expect(console.column("Partitions", 2)).to_have_text(["Offline"])
    console.follow("Records")
    console.sees("a leader is missing")
    console.open("topic", name=name)
    expect(console.values()).to_have_text(["survivor"])

    console.open("overview")
    console.sees(f"Broker {dead} is down")
    expect(console.stat("Brokers up")).to_have_text("2 of 3")
    expect(console.column("Topics in trouble", 1).first).to_have_text(f"{name}-alone")
    row = console.role("table", "Topics in trouble").get_by_role("row").filter(has_text=f"{name}-alone")
    row.get_by_role("link", name="Explain").click()
    expect(console.page.get_by_role("article")).to_contain_text(["partition_offline", "broker_down"])
    cluster.heal()
    console.press("Check again")
    expect(console.role("region", "Findings").locator(".notice.good")).to_be_visible()


def test_a_login_over_https_sees_and_does_only_what_its_acls_allow(new_cluster, tab, tmp_path):
    cluster = new_cluster(SETTINGS | {"http.kafka.listener": "SASL"}, SECURITY)
    keys = {"ssl.keystore.type": "PEM", "ssl.keystore.location": str(Authority(tmp_path, "CN=Test").issue().pem())}
    cluster.brokers[2].settings |= https_settings() | keys
    cluster.start()
    clients, console = ClusterClient(cluster), tab.at(cluster.brokers[2])
    for name in ("public", "sealed", "secret"):
        clients.append(topic := clients.create_topic(name), f"{name} record".encode())
        clients.commit(f"{name}-readers", topic, 1)
    acls = {Acl("Read", TOPIC, "public"), Acl("Describe", TOPIC, "sealed"), Acl("Describe", GROUP, "public-readers")}
    with clients.at() as admin:
        set_acls(admin, acls)
    for node in cluster.brokers:
        with clients.at(node) as admin:
            wait_until(lambda: listed_acls(admin) == acls, "the ACLs to spread")

    console.allowed = {401, 403}
    console.open("topic", name="public")
    console.log_in(ANN.user, "wrong")
    expect(console.page.get_by_role("alert")).to_contain_text("password")
    console.log_in(ANN.user, ANN.password)
    expect(console.values()).to_have_text(["public record"])
    assert console.page.evaluate("document.cookie + JSON.stringify([localStorage, sessionStorage])") == "[{},{}]"
    [cookie] = console.page.context.cookies()
    assert (cookie["secure"], cookie["httpOnly"], cookie["sameSite"]) == (True, True, "Strict")

    def is_refused(*buttons):
        for button in buttons:
            console.press(button)
        expect(console.page.get_by_role("dialog").get_by_role("alert")).to_contain_text(
            re.compile("authoriz|ACL", re.I)
        )
        console.press("Cancel")

    is_refused("Produce record", "Produce")
    console.open("group", name="public-readers")
    is_refused("Reset offsets", "Preview", "Reset 1 partition")
    console.open("groups")
    expect(console.column("Groups", 1)).to_have_text(["public-readers"])
    console.open("topics", internal=1)
    expect(console.column("Topics", 1)).to_have_text(["public", "sealed"])
    console.press("Create topic")
    console.fill({"Name": "mine"})
    is_refused("Create")
    for page, query in (
        ("topic", {"name": "sealed"}),
        ("topic", {"name": "public", "tab": "configs"}),
        ("topic", {"name": "secret"}),
        ("group", {"name": "secret-readers"}),
    ):
        console.open("overview")
        expect(console.stat("Topics")).to_have_text("2")
        console.open(page, **query)
        console.sees("Not allowed")

    console.press("Log out ann")
    console.log_in(ROOT.user, ROOT.password)
    expect(console.column("Positions", 1)).to_have_text(["secret"])
    console.page.context.clear_cookies()
    expect(console.role("button", "Log in")).to_be_visible()


@pytest.fixture
def broker_in_memory(tmp_path):
    """Making and removing the files of 10,000 partitions takes minutes on some disks."""
    with small_disk(tmp_path / "disk", 256 * MIB) as disk, Millrace(tmp_path, {"log.dirs": str(disk)}) as broker:
        yield broker


def test_ten_thousand_partitions_draw_only_what_is_in_view(broker_in_memory, connect, tab):
    client, console = connect(broker_in_memory), tab.at(broker_in_memory)
    topic, began = client.create_topic("wide", 10_000), now_ms() - 60_000
    # More partitions than one call may read, and the newest records are in the last of them.
    times = {n: range(3 * n, 3 * n + 3) for n in range(24, 10_000, 25)}
    batches = {n: batch(*(b"%d" % t for t in own), timestamps=[began + t for t in own]) for n, own in times.items()}
    [answer] = client.call("Produce", **produce_request(topic, batches)).responses
    assert {each.error_code for each in answer.partition_responses} == {Error.NONE}

    def is_small():
        assert console.page.locator("*").count() < 2000

    console.open("overview")
    expect(console.stat("Partitions")).to_have_text("10,000")
    console.open("map")
    board = console.role("application", "Partition map")
    board.press("End")
    expect(console.role("status", "Chosen partition")).to_contain_text("wide partition 9999")
    console.wait_for_paint(board, "--text")
    is_small()
    board.press("Enter")
    expect(console.column("Partitions", 1)).to_have_text(["9999"])
    console.fill({"Partition number": ""})
    table = console.role("table", "Partitions")
    expect(table).to_have_attribute("aria-rowcount", "10001")
    table.evaluate("table => table.parentElement.scrollTo(0, table.offsetHeight)")
    expect(console.column("Partitions", 1).last).to_have_text("9999")
    is_small()
    table.evaluate("table => table.parentElement.scrollTo(0, 0)")
    console.press("Length")
    expect(console.column("Partitions", 1).nth(1)).to_have_text("49")
    scans = []
    console.page.on("request", lambda request: scans.append(request) if request.url.endswith("/scan") else None)
    console.follow("Records")
    console.sees(re.compile("^50 records$"))
    assert console.all_values() == [str(t) for own in times.values() for t in own][:-51:-1]
    assert len(scans) < 10, "a partition that runs out of records must not cost a call of its own"
