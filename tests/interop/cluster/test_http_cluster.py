"""The console's API shows a whole secured cluster from any broker, and goes on when one is down."""

import pytest

from harness import ADMIN, Login, Security, wait_until
from harness.certificates import Authority
from support.cluster_client import ClusterClient
from support.logins import log_lines, server_settings
from support.web import Web, decoded, encoded

pytestmark = pytest.mark.millrace_only

GUEST = Login("guest", "guest-secret")


def test_any_broker_shows_the_cluster_even_with_one_down(new_cluster, tmp_path):
    authority = Authority(tmp_path / "certificates")
    security = Security({"USERS": "SASL_SSL"}, plain_users={GUEST.user: GUEST.password}, authorizer=True)
    cluster = new_cluster(server_settings(authority, authority.issue()), security)
    clients = ClusterClient(cluster.start())
    topic = clients.create_topic("spread", [1], [2], [3])
    clients.commit("readers", topic, 0, partition=2)
    ranges = [(partition, 0, 9) for partition in range(3)]

    for node, broker in cluster.brokers.items():
        web = Web(broker, login=ADMIN)
        assert web.post("produce", topic="spread", partition=node % 3, value=encoded(b"%d" % node)).status == 200
        shown = web.get("cluster").value["brokers"]
        assert [(b["id"], b["port"]) for b in shown] == [(n, b.ports["USERS"]) for n, b in cluster.brokers.items()]
        web.until(lambda found: [group["name"] for group in found["groups"]] == ["readers"], "groups")
        assert Web(broker, login=GUEST).post("produce", topic="spread", partition=node % 3).status == 403
    web = Web(cluster.brokers[1], login=ADMIN)
    web.until(lambda found: [b["broker"] for b in found["brokers"] if b["records_in"]] == [1, 2, 3], "traffic")
    assert sorted(decoded(record["value"]) for record in web.scan("spread", *ranges)[0]) == [b"1", b"2", b"3"]

    cluster.kill(3)
    web.until(lambda found: found["extents"] == [["0", "1"], ["0", "1"], None], "topic", name="spread")
    assert web.scan("spread", *ranges)[1] == [1, 1, 0]
    assert web.post("produce", topic="spread", partition=2).status == 503
    web.until(lambda found: [b["broker"] for b in found["brokers"]] == [1, 2], "traffic")
    web.until(lambda found: [b["id"] for b in found["brokers"]] == [1, 2], "cluster")
    web.until(lambda found: found["topics"][0]["positions"] == [[2, "0", None, -1]], "group", name="readers")
    web.until(lambda found: found["findings"] and found["findings"][0]["fix"], "explain/topic", name="spread")

    # It comes back with a certificate that the others do not trust, and is then given one that they do.
    store = Authority(tmp_path / "certificates", "CN=Stranger").issue().pem()
    cluster.brokers[3].settings |= {"ssl.keystore.location": store, "ssl.reload.interval.ms": 100}
    cluster.start(3)
    cluster.wait_until_in_sync("spread")
    Web(cluster.brokers[3], login=ADMIN).until(lambda found: None not in found["extents"], "topic", name="spread")
    assert web.get("topic", name="spread").value["extents"][2] is None
    wait_until(lambda: web.get("traffic") and log_lines(cluster.brokers[1], "the console cannot reach"), "a warning")
    authority.issue().pem().replace(store)
    web.until(lambda found: found["extents"] == [["0", "1"]] * 3, "topic", name="spread")
