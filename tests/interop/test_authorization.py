"""Sends every API as an allowed, a denied and an anonymous user, and expects what Apache Kafka answers.

After a change to authorization/table.py, run with `--broker kafka --record-answers` and read the difference.
"""

import struct
from pathlib import Path

import pytest

from authorization.differences import as_millrace_answers
from authorization.play import Play
from authorization.table import TABLE
from authorization.users import ANN, LISTENER, User
from support.acls import GROUP, Acl, set_acls
from support.consumer_member import Reader, string
from support.member import Member
from support.wire import Error, framed

ANSWERS = Path(__file__).with_name("authorization") / "answers.txt"
HEADER = "# What Apache Kafka 4.4 answers to each row of table.py. Written by test_authorization.py --record-answers."
DESCRIBE_REBALANCES = 10200
# Kafka lacks these, so their ACLs are tested with their features.
OWN_APIS = [DESCRIBE_REBALANCES, 10201, 10202, 10300, 10301]


@pytest.fixture(scope="module")
def answers(pytestconfig):
    """By the title of the row."""
    by_title = dict(section.split("\n", 1) for section in ANSWERS.read_text().rstrip().split("\n\n")[1:])
    yield by_title
    if pytestconfig.getoption("--record-answers"):
        sections = [f"{row.title}\n{by_title[row.title]}" for row in TABLE if row.title in by_title]
        ANSWERS.write_text("\n\n".join([HEADER, *sections]) + "\n")


@pytest.mark.parametrize("row", TABLE, ids=lambda row: row.title.replace(" ", "_"))
def test_answers_are_kafkas(row, guarded_broker, answers, pytestconfig):
    with User.admin(guarded_broker) as admin:
        transcript = Play(guarded_broker, admin, row).transcript()
    if guarded_broker.name == "millrace":
        assert transcript == as_millrace_answers(row.title, answers[row.title])
        return
    if pytestconfig.getoption("--record-answers"):
        answers[row.title] = transcript
    assert transcript == answers[row.title]


@pytest.mark.millrace_only
def test_table_has_every_version_of_every_api_that_is_advertised(guarded_broker):
    with User(guarded_broker) as user:
        played = {(key, 0) for key in OWN_APIS}
        for row in TABLE:
            key = user.message_class(f"{row.api}Request").API_KEY
            played |= {(key, version) for version in user.versions(row.api) if row.since <= version <= row.until}
        advertised = {(key, version) for key, versions in user.served.items() for version in versions}
    # Produce below 3 is advertised but never served. ApiVersions and SaslHandshake come before there is a user.
    assert advertised - played == {(0, 0), (0, 1), (0, 2), (17, 0), (18, 5)}


@pytest.mark.millrace_only
def test_describe_rebalances_needs_describe_on_the_group(guarded_broker, connect, name):
    def ask(user, group=name):
        user.socket.sendall(framed(struct.pack(">hhihx", DESCRIBE_REBALANCES, 0, 0, -1) + string(group) + b"\0"))
        answer = Reader(user.receive_frame()[5:])
        return Error(answer.number("h")), answer.varint() - 1

    allow = Acl("Describe", GROUP, name)
    refused = (Error.GROUP_AUTHORIZATION_FAILED, 0)
    ann = connect(guarded_broker, listener=LISTENER, login=ANN)
    with User.admin(guarded_broker) as admin:
        Member(admin, name).form_group()
        set_acls(admin, [allow])
        assert ask(ann) == (Error.NONE, 1)
        assert ask(ann, "missing") == refused
        assert ask(connect(guarded_broker)) == refused
        set_acls(admin, [allow, allow.denied])
        assert ask(ann) == refused
