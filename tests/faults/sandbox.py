"""The private network, mounts and process tree in which a campaign runs.

The campaign itself and its clients are in an outer network namespace, whose bridge joins one namespace for each
server. No link leads out of it.
"""

import itertools
import json
import os
import subprocess
from collections.abc import Sequence
from pathlib import Path

from faults.plan import CLIENTS
from harness import run

# Goes before every command, so that no process outlives its parent even without a pid namespace.
DIES_WITH_PARENT = ("setpriv", "--pdeathsig", "KILL")
SUBNET = "192.0.2"  # Reserved for documentation by RFC 5737.
# A user's PATH may lack the folders of ip and nft.
PATH = f"{os.environ.get('PATH', os.defpath)}:/usr/sbin:/sbin"
PROBE = """
ip link add name hub type bridge && ip link add name near type veth peer name far && unshare --net true &&
nft 'add table ip t; add chain ip t c { type filter hook input priority 0; }; add rule ip t c counter drop' &&
mount -t tmpfs probe /tmp
"""


class NoNamespacesError(Exception):
    pass


def namespaces() -> str:
    return " ".join(os.readlink(f"/proc/self/ns/{kind}") for kind in ("net", "mnt"))


def entrance() -> list[str]:
    """The words that run a command in new namespaces."""
    for pid, user in itertools.product(["--pid --kill-child --mount-proc", ""], ["--map-root-user", ""]):
        command = f"unshare --net --mount {user} {pid}".split()
        probe = [*command, "sh", "-c", PROBE]
        tried = subprocess.run(probe, capture_output=True, text=True, env={"PATH": PATH}, timeout=120, check=False)
        if tried.returncode == 0:
            return command
    raise NoNamespacesError(tried.stderr.strip().split("\n")[0])


class Loopback:
    """Stands in for a Sandbox where there can be none."""

    def host(self, name: str) -> str:
        return "127.0.0.1"

    def prefix(self, name: str) -> list[str]:
        return list(DIES_WITH_PARENT)


class Sandbox:
    """`outside` is what `namespaces` gave before the entrance. Nothing needs undoing: it all ends with the process."""

    def __init__(self, folder: Path, servers: Sequence[str], outside: str) -> None:
        if len(outside.split()) != 2 or set(outside.split()) & set(namespaces().split()):
            raise RuntimeError("refusing to change the network or the mounts of the namespaces that the run began in")
        self._folder = folder / "namespaces"
        self._hosts = {name: f"{SUBNET}.{number}" for number, name in enumerate([*servers, CLIENTS], start=1)}
        self._folder.mkdir()
        self._ip(CLIENTS, "link add name hub type bridge", *self._bring_up(CLIENTS, "hub"))
        for name in servers:
            (self._folder / name).touch()
            run(["unshare", f"--net={self._folder / name}", "true"])
            pair = f"link add name {name} type veth peer name wire netns ./{name}"
            self._ip(CLIENTS, pair, f"link set {name} master hub up")
            self._ip(name, *self._bring_up(name, "wire"))

    def _bring_up(self, name: str, device: str) -> list[str]:
        return ["link set lo up", f"address add {self.host(name)}/24 dev {device}", f"link set {device} up"]

    def _ip(self, name: str, *commands: str) -> None:
        run([*self.prefix(name), "env", "-C", self._folder, "ip", "-batch", "-"], "\n".join([*commands, ""]).encode())

    def _nft(self, name: str, command: str) -> bytes:
        return run([*self.prefix(name), "nft", "--json", command])

    def host(self, name: str) -> str:
        return self._hosts[name]

    def prefix(self, name: str) -> list[str]:
        return [*DIES_WITH_PARENT, *([] if name == CLIENTS else ["nsenter", f"--net={self._folder / name}"])]

    def cut(self, tag: str, senders: Sequence[str], receivers: Sequence[str]) -> None:
        """Drops packets where they arrive, so that the sender learns nothing. Cuts with other tags may overlap."""
        chain = f"add chain ip {tag} input {{ type filter hook input priority 0; }}"
        rule = f"add rule ip {tag} input ip saddr {{ {', '.join(map(self.host, senders))} }} counter name lost drop"
        for name in receivers:
            self._nft(name, f"add table ip {tag}; add counter ip {tag} lost; {chain}; {rule}")

    def mend(self, tag: str, receivers: Sequence[str]) -> int:
        """Returns the number of packets that the cut dropped."""
        dropped = 0
        for name in receivers:
            listed = json.loads(self._nft(name, f"list counter ip {tag} lost"))["nftables"]
            dropped += sum(item["counter"]["packets"] for item in listed if "counter" in item)
            self._nft(name, f"delete table ip {tag}")
        return dropped

    def mount_disk(self, path: Path, size: int) -> None:
        path.mkdir(parents=True)
        run(["mount", "-t", "tmpfs", "-o", f"size={size}", "small", path])
