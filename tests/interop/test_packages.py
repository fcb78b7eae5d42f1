"""Installs the Debian packages with dpkg, in namespaces that end with the test."""

import configparser
import contextlib
import os
import re
import shutil
import subprocess

import pytest

from harness import ROOT, run, wait_until
from harness.programs import Program

# Changes to the system go to a tmpfs. The checkout is hidden, and the network is only a loopback.
ISOLATE = """
set -e
mount -t tmpfs scratch "$1"
for top in etc usr var; do
  mkdir "$1/$top" "$1/$top.work"
  mount -t overlay overlay -o "lowerdir=/$top,upperdir=$1/$top,workdir=$1/$top.work" "/$top"
done
mount -t tmpfs empty /run
mount -t tmpfs empty "$2"
ip link set lo up
echo isolated
read -r _
"""


@pytest.fixture(scope="module")
def packages(tmp_path_factory):
    folder = tmp_path_factory.mktemp("packages")
    run(["cpack", "--config", ROOT / "build" / "release" / "CPackConfig.cmake", "-B", folder], timeout=170)
    return {each.name.partition("_")[0]: each for each in folder.glob("*.deb")}


class Machine:
    def __init__(self, pid):
        self.enter = ["nsenter", f"--target={pid}", "--mount", "--net", "env", "-i", "PATH=/usr/sbin:/usr/bin"]

    def sh(self, script):
        return run([*self.enter, "bash", "-euo", "pipefail", "-c", script]).decode()

    @contextlib.contextmanager
    def serving(self):
        """Runs what the unit would, as whom it would."""
        unit = configparser.ConfigParser()
        unit.read_string(self.sh("cat /lib/systemd/system/millrace.service"))
        user, command = unit["Service"]["User"], unit["Service"]["ExecStart"].split()
        with Program([*self.enter, "setpriv", "--reuid", user, "--regid", user, "--clear-groups", *command]) as broker:
            broker.wait_until(lambda: "ready on 127.0.0.1:9092" in broker.errors(), "the broker to start")
            yield
            broker.stop()


@pytest.fixture
def machine(tmp_path):
    if os.geteuid() != 0:
        pytest.skip("dpkg needs root")
    command = ["unshare", "--mount", "--net", "sh", "-c", ISOLATE, "sh", tmp_path, ROOT]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    with subprocess.Popen(command, cwd="/", text=True, **pipes) as holder:
        if (answer := holder.stdout.readline().strip()) != "isolated":
            pytest.skip(f"namespaces with overlays cannot be made: {answer}")
        yield Machine(holder.pid)


def readme_commands():
    blocks = re.findall(r"```sh\n(.*?)```", (ROOT / "README.md").read_text(), re.DOTALL)
    return "\n".join(
        line for block in blocks for line in block.splitlines() if re.match(r"(echo .*\| )?millrace ", line)
    )


def test_the_package_serves_the_readme_and_keeps_its_data_through_an_upgrade_and_a_purge(machine, packages):
    machine.sh(f"dpkg --install {packages['millrace']}")
    assert machine.sh("stat -c '%U %G %a' /etc/millrace/server.properties") == "root millrace 640\n"
    with machine.serving():
        assert "hello" in machine.sh(readme_commands()).splitlines()
        page = "exec 3<>/dev/tcp/127.0.0.1/9644; printf 'GET / HTTP/1.0\\r\\nHost: localhost\\r\\n\\r\\n' >&3; cat <&3"
        wait_until(lambda: "<title>" in machine.sh(page), "the console")
    assert machine.sh("stat -c %U /var/lib/millrace/greetings-0") == "millrace\n"

    machine.sh(f"echo num.partitions=7 >>/etc/millrace/server.properties; dpkg --install {packages['millrace']}")
    assert "num.partitions=7" in machine.sh("cat /etc/millrace/server.properties")
    machine.sh("dpkg --purge millrace; test ! -e /usr/bin/millrace -a ! -e /etc/millrace")
    machine.sh(f"dpkg --install {packages['millrace']}")
    with machine.serving():
        assert machine.sh("millrace consume greetings --from-beginning --exit") == "hello\n"


def test_the_library_package_builds_an_example(machine, packages, tmp_path_factory):
    source = shutil.copytree(ROOT / "examples", tmp_path_factory.mktemp("outside") / "examples")
    machine.sh(f"dpkg --install {packages['libmillrace-dev']}")
    machine.sh(f"cd {source}; cmake -G Ninja -B build -DCMAKE_CXX_COMPILER=clang++-19; ninja -C build produce")


def test_the_man_page_and_the_completions_follow_the_commands(packages, tmp_path):
    run(["dpkg-deb", "--extract", packages["millrace"], tmp_path])
    share = tmp_path / "usr" / "share"
    [source] = (share / "man" / "man1").iterdir()
    page = subprocess.run(["groff", "-man", "-ww", "-Tascii", "-P-cbou", source], capture_output=True, text=True)
    assert (page.returncode, page.stderr) == (0, "")
    for words in ("millrace serve", "millrace topic create", "--partitions N", "--override KEY=VALUE", "--brokers"):
        assert words in page.stdout
    for script in ("bash-completion/completions/millrace", "zsh/*/_millrace", "fish/*/millrace.fish"):
        [path] = share.glob(script)
        assert "__complete" in path.read_text()
