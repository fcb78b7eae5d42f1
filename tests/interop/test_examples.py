"""Installs Millrace, builds examples/ against that outside the checkout, and runs the programs."""

import json
import re
import shlex
import shutil
import subprocess

import pytest

from harness import ROOT, run, wait_until
from harness.programs import Program, kill_after
from support.batches import batch
from support.transactions import read_committed

ORDERS = [f"order-{number}" for number in range(6)]
HALF = len("".join(f"{order}\n" for order in ORDERS[:3]))


@pytest.fixture(scope="module")
def prefix(tmp_path_factory):
    """Moved after the install, so nothing in it may name its own path."""
    folder = tmp_path_factory.mktemp("prefix")
    run(["cmake", "--install", ROOT / "build" / "release", "--prefix", folder / "first"])
    return (folder / "first").rename(folder / "moved")


def build_examples(folder, prefix, compiler, target):
    source, build = shutil.copytree(ROOT / "examples", folder / "examples"), folder / "build"
    choices = {"CXX_COMPILER": compiler, "CXX_FLAGS": "-Wall -Wextra -Wpedantic -Werror", "PREFIX_PATH": prefix}
    defined = [f"-DCMAKE_{name}={value}" for name, value in (choices | {"EXPORT_COMPILE_COMMANDS": "ON"}).items()]
    run(["cmake", "-G", "Ninja", "-S", source, "-B", build, *defined])
    run(["cmake", "--build", build, "--parallel", "2", "--target", target], timeout=170)
    return build


@pytest.fixture(scope="module")
def examples(tmp_path_factory, prefix):
    return build_examples(tmp_path_factory.mktemp("outside"), prefix, "g++-12", "all")


@pytest.fixture
def orders(client, topic):
    """A topic with ORDERS in one batch, so that one poll gives them all."""
    client.append(topic, batch(*(order.encode() for order in ORDERS)))
    return topic


def committed(client, group, topic):
    return client.committed(group, topic).committed_offset


def lines_after_restart(client, topic, command):
    client.append(topic, batch(b"last"))
    with Program(command) as restarted:
        restarted.wait_for_line("last")
        return restarted.stop()


def test_the_installed_binary_runs(prefix):
    assert b"consume" in run([prefix / "bin" / "millrace", "--help"])


def test_the_package_brings_only_the_library(prefix, examples):
    included = {
        header
        for path in (prefix / "include").rglob("*.h")
        for header in re.findall(r"#include (\S+)", path.read_text())
    }
    assert included
    assert [header for header in included if not re.fullmatch(r"<(\w+|millrace/\w+\.h)>", header)] == []

    for entry in json.loads((examples / "compile_commands.json").read_text()):
        flags = {word for word in shlex.split(entry["command"]) if word.startswith("-")}
        assert flags == {"-Wall", "-Wextra", "-Wpedantic", "-Werror", "-isystem", "-std=gnu++20", "-o", "-c"}
    plan = (examples / "build.ninja").read_text()
    assert "libmillrace.a" in plan
    assert not re.search(rf"zookeeper|-lre2|boost|{re.escape(str(ROOT))}/", plan)


def test_clang_builds_against_the_package(broker, client, topic, prefix, tmp_path):
    produce = build_examples(tmp_path, prefix, "clang++-19", "produce") / "produce"
    assert run([produce, broker.bootstrap, topic.name], b"hello\n") == b"stored 1\n"
    assert client.read_values(topic) == [b"hello"]


def test_produce_stores_keys_and_values(broker, client, topic, examples):
    assert run([examples / "produce", broker.bootstrap, topic.name], b"alice:a:b\r\nplain\n:") == b"stored 3\n"
    stored = [(record.key, record.value) for each in client.read_batches(topic) for record in each.records]
    assert stored == [(b"alice", b"a:b"), (None, b"plain"), (b"", b"")]


def test_produce_fails_if_a_record_is_refused(broker, client, name, examples):
    client.create_topic(name, configs={"max.message.bytes": "200"})
    command = [examples / "produce", broker.bootstrap, name]
    done = subprocess.run(command, input="x" * 500, capture_output=True, text=True, check=False)
    assert (done.returncode, done.stdout) == (1, "")
    [cause] = done.stderr.splitlines()
    assert name in cause


def test_a_kill_before_the_commit_repeats_records(broker, client, name, orders, examples):
    command = [examples / "commit_after", broker.bootstrap, orders.name, name, "only"]
    assert kill_after(command, HALF) == ORDERS[:3]
    assert committed(client, name, orders) == -1
    assert lines_after_restart(client, orders, command) == [*ORDERS, "last"]
    assert committed(client, name, orders) == 7


def test_a_kill_after_the_commit_leaves_a_gap(broker, client, name, orders, examples):
    command = [examples / "commit_before", broker.bootstrap, orders.name, name, "only"]
    assert kill_after(command, HALF) == ORDERS[:3]
    assert committed(client, name, orders) == 6
    assert lines_after_restart(client, orders, command) == ["last"]


def test_a_kill_within_a_transaction_leaves_each_copy_once(broker, client, name, orders, examples):
    copies = client.create_topic(name)
    command = [examples / "exactly_once", broker.bootstrap, orders.name, copies.name, name, "only"]
    # It sends a record before it prints it, so four copies are in the log when it dies.
    assert kill_after(command, HALF, also=lambda: client.end_offset(copies) == 4) == ORDERS[:3]
    assert read_committed(client, copies) == []

    assert lines_after_restart(client, orders, command) == [*ORDERS, "last"]
    wait_until(lambda: b"last" in read_committed(client, copies), "the last commit to reach the log")
    assert [value.decode() for value in read_committed(client, copies)] == [*ORDERS, "last"]
    wait_until(lambda: committed(client, name, orders) == 7, "the last commit to reach the group")


def test_a_copy_that_is_refused_is_tried_three_times_and_never_committed(broker, client, name, topic, examples):
    client.append(topic, batch(b"x" * 500))
    client.create_topic(name, configs={"max.message.bytes": "200"})
    command = [examples / "exactly_once", broker.bootstrap, topic.name, name, name, "only"]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    assert (done.returncode, done.stdout.splitlines()) == (1, ["x" * 500] * 3), done.stderr
    assert committed(client, name, topic) == -1


def test_coroutines_read_back_what_they_wrote(broker, name, examples):
    lines = run([examples / "coroutines", broker.bootstrap, name]).decode().splitlines()
    assert lines == ["stored at 0", "stored at 1", "stored at 2", "one", "two", "three"]


def test_the_first_program_of_the_manual_works(broker, prefix, tmp_path):
    page = (ROOT / "docs" / "library.md").read_text()
    project, program = (re.search(rf"```{kind}\n(.*?)```", page, re.DOTALL)[1] for kind in ("cmake", "cpp"))
    assert "127.0.0.1:9092" in program
    (tmp_path / "CMakeLists.txt").write_text(project)
    (tmp_path / "app.cpp").write_text(program.replace("127.0.0.1:9092", broker.bootstrap))
    run(["cmake", "-G", "Ninja", "-S", tmp_path, "-B", tmp_path / "build", f"-DCMAKE_PREFIX_PATH={prefix}"])
    run(["cmake", "--build", tmp_path / "build"])
    assert run([tmp_path / "build" / "app"]) == b"hello\n"
