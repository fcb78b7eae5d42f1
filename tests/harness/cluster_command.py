"""Runs ZooKeeper and three brokers on loopback until Ctrl-C. With a command, acts on the cluster that is running."""

import argparse
import fcntl
import os
import shutil
import signal
import socket
import sys

from harness.broker import BrokerError
from harness.cluster_kinds import MillraceCluster
from harness.cluster_view import view_from
from harness.paths import ROOT

FOLDER = ROOT / "build" / "cluster"
# Relative to FOLDER, because a socket's path may be only 107 bytes long.
CONTROL_SOCKET = "control"
NODES = (1, 2, 3)
COMMANDS = {
    "kill": "end a broker with SIGKILL",
    "stop": "end a broker with SIGTERM, so that it hands over first",
    "start": "start a broker again",
}


def status(cluster: MillraceCluster) -> str:
    running = [broker for broker in cluster.brokers.values() if broker.running]
    view = view_from(running[0].port) if running else None
    leaders = [partition.leader for topic in view.topics.values() for partition in topic] if view else []

    controller = cluster.claim()[0]

    def describe(node: int) -> str:
        broker = cluster.brokers[node]
        state = f"partitions led: {leaders.count(node)}" if broker.running else "down"
        role = ", controller" if broker.running and controller == node else ""
        return f"broker {node}  {broker.bootstrap}  {state}{role}"

    return "\n".join(map(describe, NODES))


def execute(cluster: MillraceCluster, words: list[str]) -> str:
    if words == ["status"]:
        return status(cluster)
    if len(words) != 2 or words[0] not in COMMANDS or words[1] not in map(str, NODES):
        raise BrokerError(f"not a command: {words}")
    command, broker = words[0], cluster.brokers[int(words[1])]
    if broker.running == (command == "start"):
        raise BrokerError(f"broker {words[1]} is already {'running' if broker.running else 'down'}")
    getattr(broker, command)()
    return f"broker {words[1]} is {'running' if broker.running else 'down'}"


def answer(cluster: MillraceCluster, connection: socket.socket) -> None:
    """The reply is the command's exit code, as one digit, and then its output."""
    try:
        reply = "0" + execute(cluster, connection.recv(256).decode(errors="replace").split())
    except (RuntimeError, OSError) as failure:
        reply = f"1{failure}"
    try:
        connection.sendall(reply.encode())
    except ConnectionError:
        print(reply[1:], flush=True)


def serve() -> None:
    lock = os.open("lock", os.O_CREAT | os.O_WRONLY)
    try:
        fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        sys.exit("A cluster is already running: see ./dev cluster status")
    for ending in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(ending, lambda *_: sys.exit(0))
    shutil.rmtree(FOLDER / "nodes", ignore_errors=True)
    (FOLDER / CONTROL_SOCKET).unlink(missing_ok=True)

    with socket.socket(socket.AF_UNIX) as control, MillraceCluster(FOLDER / "nodes", size=len(NODES)) as cluster:
        control.bind(CONTROL_SOCKET)
        control.listen()
        print(status(cluster))
        print(f"ZooKeeper: {cluster.zookeeper.connect}")
        print(f"Logs and data, until the next start: {cluster.folder}")
        print(f"Bootstrap: {cluster.bootstrap}")
        print("From another terminal: ./dev cluster kill N, stop N, start N or status. Ctrl-C ends all.", flush=True)
        while True:
            with control.accept()[0] as connection:
                answer(cluster, connection)


def send(words: list[str]) -> None:
    with socket.socket(socket.AF_UNIX) as control:
        try:
            control.connect(CONTROL_SOCKET)
        except (FileNotFoundError, ConnectionRefusedError):
            sys.exit("No cluster is running: start one with ./dev cluster")
        control.sendall(" ".join(words).encode())
        reply = control.makefile().read()
    if not reply.startswith("0"):
        sys.exit(reply[1:] or "The cluster ended before it answered")
    print(reply[1:])


def main() -> None:
    parser = argparse.ArgumentParser(prog="./dev cluster", description=__doc__)
    commands = parser.add_subparsers(dest="command")
    commands.add_parser("status", help="show each broker's address, what it leads, and the controller")
    for name, purpose in COMMANDS.items():
        commands.add_parser(name, help=purpose).add_argument("node", type=int, choices=NODES)
    options = parser.parse_args()
    FOLDER.mkdir(parents=True, exist_ok=True)
    os.chdir(FOLDER)
    if options.command is None:
        serve()
    else:
        send([str(word) for word in vars(options).values()])


if __name__ == "__main__":
    main()
