"""Fixtures for tests that run on either broker: `--broker kafka` shows what is right."""

import contextlib
import itertools

import pytest

from harness import BROKERS

pytest.register_assert_rewrite("support", "authorization")

from authorization import users  # noqa: E402 (must follow the registration)
from support.brokers import make_broker  # noqa: E402
from support.client import Client  # noqa: E402

_numbers = itertools.count()


def pytest_addoption(parser):
    parser.addoption("--broker", choices=sorted(BROKERS), default="millrace", help="the broker to test")
    parser.addoption("--record-answers", action="store_true", help="with --broker kafka: rewrite answers.txt")


def pytest_runtest_setup(item):
    if item.get_closest_marker("millrace_only") and item.config.getoption("--broker") != "millrace":
        pytest.skip("Apache Kafka does not promise this")


@pytest.fixture(scope="session")
def broker(pytestconfig, tmp_path_factory):
    """The broker that tests share. They keep to topics and groups of their own, and never stop it."""
    with make_broker(pytestconfig, tmp_path_factory.mktemp("broker"), {}) as running:
        yield running


@pytest.fixture(scope="session")
def quick_groups_broker(pytestconfig, tmp_path_factory):
    """Like `broker`, but members of the consumer protocol beat often, and each change is assigned at once."""
    settings = {f"group.consumer.{key}.ms": 100 for key in ("heartbeat.interval", "min.heartbeat.interval")}
    settings |= {"group.consumer.min.session.timeout.ms": 500, "group.consumer.assignment.interval.ms": 0}
    with make_broker(pytestconfig, tmp_path_factory.mktemp("broker"), settings) as running:
        yield running


@pytest.fixture(scope="session")
def guarded_broker(pytestconfig, tmp_path_factory):
    """Like `broker`, but with an authorizer. Each test sets all of the ACLs."""
    with make_broker(pytestconfig, tmp_path_factory.mktemp("broker"), users.SETTINGS, users.SECURITY) as running:
        users.start_coordinators(running)
        yield running


@pytest.fixture
def start_broker(pytestconfig, tmp_path):
    """Starts a broker for this test alone, with the given settings and `harness.Security`."""
    with contextlib.ExitStack() as brokers:
        yield lambda settings=None, security=None: brokers.enter_context(
            make_broker(pytestconfig, tmp_path / f"broker-{next(_numbers)}", settings or {}, security)
        )


@pytest.fixture
def connect(request):
    """Opens a connection, to the shared broker unless another is given. The options are Connection's."""
    with contextlib.ExitStack() as clients:
        yield lambda to=None, **options: clients.enter_context(
            Client(to or request.getfixturevalue("broker"), **options)
        )


@pytest.fixture
def client(connect):
    return connect()


@pytest.fixture
def name():
    """An unused name, for a topic or a group."""
    return f"test-{next(_numbers)}"


@pytest.fixture
def topic(client):
    """A new topic of one partition."""
    return client.create_topic(f"topic-{next(_numbers)}")
