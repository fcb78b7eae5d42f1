"""A small file system that needs no privileges and cannot be left behind."""

import contextlib
import subprocess
from collections.abc import Iterator
from pathlib import Path
from subprocess import PIPE, STDOUT

MOUNT = 'mount -t tmpfs -o size="$1" small "$2" && echo mounted && read -r _'


@contextlib.contextmanager
def small_disk(mount_point: Path, size: int) -> Iterator[Path]:
    """Mounts a tmpfs in a child's namespace, and gives the path by which other processes reach it."""
    mount_point.mkdir()
    refusals = []
    for namespaces in (["--user", "--map-root-user", "--mount"], ["--mount"]):
        command = ["unshare", *namespaces, "sh", "-c", MOUNT, "sh", str(size), str(mount_point)]
        with subprocess.Popen(command, stdin=PIPE, stdout=PIPE, stderr=STDOUT, text=True) as holder:
            assert holder.stdout
            answer = holder.stdout.readline().strip()
            if answer == "mounted":
                yield Path(f"/proc/{holder.pid}/root{mount_point}")
                return
            refusals.append(answer)
    raise RuntimeError(f"cannot mount a small tmpfs: allow user namespaces, or run as root ({refusals})")


def take_all_space(disk: Path) -> Path:
    """Fills the disk as another program would, and returns the file."""
    filler = disk / "filler"
    with filler.open("ab", buffering=0) as file, contextlib.suppress(OSError):
        while True:
            file.write(bytes(65536))
    return filler
