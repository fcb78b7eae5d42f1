"""The kernel's accounts of CPU and memory, and the ways of sharing out the cores."""

import ctypes
import os
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

TICK = 1 / os.sysconf("SC_CLK_TCK")
CPU = Path("/sys/fs/cgroup/cpu")
CPUACCT = Path("/sys/fs/cgroup/cpuacct")
# Only the true root of a hierarchy has a release agent; a container's root leaves out the kernel's threads.
EXACT_ACCOUNTING = (CPUACCT / "release_agent").exists()
CPU_SOURCE = "the root cgroup's cpuacct.usage" if EXACT_ACCOUNTING else "idle time in /proc/stat"
MODES = ("pinned", "unpinned")

_libc = ctypes.CDLL(None)


def machine_cpu() -> float:
    """Seconds of work on all cores since an arbitrary moment. Idle, I/O wait and stolen time are not work."""
    if EXACT_ACCOUNTING:
        return int((CPUACCT / "cpuacct.usage").read_text()) / 1e9
    # The busy columns are sampled at the tick, which misses short bursts; the idle ones are timed.
    total, *cores = (line.split() for line in Path("/proc/stat").read_text().splitlines() if line.startswith("cpu"))
    idle, iowait, steal = (int(total[column]) for column in (4, 5, 8))
    return len(cores) * time.monotonic() - (idle + iowait + steal) * TICK


def _cpu_clock(pid: int) -> int:
    clock = ctypes.c_int()
    if error := _libc.clock_getcpuclockid(pid, ctypes.byref(clock)):
        raise OSError(error, f"no CPU clock for process {pid}: {os.strerror(error)}")
    return clock.value


def process_cpu(*pids: int) -> float:
    """Seconds used by all of the processes' threads, living or not."""
    return sum(time.clock_gettime(_cpu_clock(pid)) for pid in pids)


def _compiler_threads(pid: int) -> Iterator[tuple[int, float]]:
    """The id and the seconds used of each of a JVM's just-in-time compilers. Other processes have none."""
    for task in Path(f"/proc/{pid}/task").iterdir():
        with suppress(FileNotFoundError, ProcessLookupError):
            name, _, fields = (task / "stat").read_text().rpartition(")")
            if "CompilerThre" in name:
                yield int(task.name), sum(map(int, fields.split()[11:13])) * TICK


def compiler_cpu(*pids: int) -> float:
    return sum(seconds for pid in pids for _, seconds in _compiler_threads(pid))


@contextmanager
def compilers_unpinned(*pids: int) -> Iterator[None]:
    """Lends a pinned JVM's compilers this process's core too: behind a busy broker they would need minutes."""

    def allow(cores: set[int]) -> None:
        for thread in (thread for pid in pids for thread, _ in _compiler_threads(pid)):
            with suppress(ProcessLookupError):
                os.sched_setaffinity(thread, cores)

    own = os.sched_getaffinity(pids[0])
    allow(own | os.sched_getaffinity(0))
    yield
    allow(own)


def _status_bytes(pid: int, name: str) -> int:
    fields = dict(line.split(":", 1) for line in Path(f"/proc/{pid}/status").read_text().splitlines())
    return int(fields[name].split()[0]) * 1024


def resident_memory(pid: int) -> int:
    return _status_bytes(pid, "VmRSS")


def peak_memory(*pids: int) -> int:
    return sum(_status_bytes(pid, "VmHWM") for pid in pids)


def reset_peak_memory(*pids: int) -> None:
    for pid in pids:
        Path(f"/proc/{pid}/clear_refs").write_text("5")


def bytes_read(pid: int) -> int:
    """From the disk, not from the cache."""
    fields = dict(line.split(": ") for line in Path(f"/proc/{pid}/io").read_text().splitlines())
    return int(fields["read_bytes"])


def disk_writes(folder: Path) -> int | None:
    """How many writes the folder's block device has completed, if its filesystem has one."""
    device = folder.stat().st_dev
    stat = Path(f"/sys/dev/block/{os.major(device)}:{os.minor(device)}/stat")
    return int(stat.read_text().split()[4]) if stat.exists() else None


def idle_cores(pid: int, seconds: float) -> float:
    """The cores that the process uses, after as long again to come to rest."""
    time.sleep(seconds)
    before = process_cpu(pid)
    time.sleep(seconds)
    return (process_cpu(pid) - before) / seconds


def settle(*pids: int) -> float:
    """Empties the disk's queue and gives the machine up to a second to go quiet.

    Returns how many cores are still busy with anything but the given processes.
    """
    os.sync()
    interval = 0.05 if EXACT_ACCOUNTING else 0.25
    deadline = time.monotonic() + 1
    while True:
        before, own_before = machine_cpu(), process_cpu(*pids)
        time.sleep(interval)
        busy = (machine_cpu() - before) / interval
        if busy < 0.05 or time.monotonic() > deadline:
            return busy - (process_cpu(*pids) - own_before) / interval


@contextmanager
def cores_shared(mode: str) -> Iterator[list[str]]:
    """Yields a prefix for brokers' commands. When pinned, this process and its other children get another core."""
    cores = sorted(os.sched_getaffinity(0))
    if mode == "unpinned":
        yield []
        return
    if len(cores) < 2:
        raise RuntimeError("pinning needs two cores: use --mode unpinned")
    os.sched_setaffinity(0, cores[-1:])
    try:
        yield ["taskset", "--cpu-list", str(cores[0])]
    finally:
        os.sched_setaffinity(0, cores)


@contextmanager
def capped(pid: int, cores: float) -> Iterator[None]:
    """Holds a process to a share of a core, in a control group below this process's own."""
    groups = (line.split(":", 2) for line in Path("/proc/self/cgroup").read_text().splitlines())
    own = next((CPU / path.lstrip("/") for _, kinds, path in groups if "cpu" in kinds.split(",")), None)
    if own is None or not os.access(own, os.W_OK):
        raise RuntimeError(f"capping CPU needs root, and version 1 of the cpu control group at {CPU}")
    group = own / f"millrace-bench-{pid}"
    group.mkdir()
    try:
        period = int((group / "cpu.cfs_period_us").read_text())
        (group / "cpu.cfs_quota_us").write_text(str(round(period * cores)))
        (group / "cgroup.procs").write_text(str(pid))
        yield
    finally:
        with suppress(ProcessLookupError):
            (own / "cgroup.procs").write_text(str(pid))
        group.rmdir()


def description() -> str:
    lines = Path("/proc/cpuinfo").read_text().splitlines()
    model = next((line.split(":")[1].strip() for line in lines if line.startswith("model name")), os.uname().machine)
    memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") / 2**30
    return f"{os.cpu_count()} cores of {model}, {memory:.0f} GiB, Linux {os.uname().release}"
