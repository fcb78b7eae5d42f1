"""A broker's files: their size on the disk, and their pages in the cache."""

import ctypes
import mmap
import os
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from harness import wait_until

_libc = ctypes.CDLL(None, use_errno=True)


def size_on_disk(folder: Path) -> int:
    """Counts space that is reserved but not yet written, and not the holes of a sparse file."""
    blocks = 0
    for parent, _, names in os.walk(folder):
        for name in names:
            with suppress(FileNotFoundError):
                blocks += os.stat(os.path.join(parent, name)).st_blocks
    return blocks * 512


def cached_pages(path: Path) -> int:
    if not (size := path.stat().st_size):
        return 0
    pages = ctypes.create_string_buffer(-(-size // mmap.PAGESIZE))
    # ctypes gives the address only of a writable mapping. Nothing touches it.
    with path.open("rb") as file, mmap.mmap(file.fileno(), size, access=mmap.ACCESS_COPY) as mapped:
        if _libc.mincore(ctypes.byref(ctypes.c_char.from_buffer(mapped)), ctypes.c_size_t(size), pages):
            raise OSError(ctypes.get_errno(), f"mincore failed for {path}")
    return sum(flags & 1 for flags in pages.raw)


def evict(paths: Iterable[Path]) -> None:
    """Writes each file out and drops it from the page cache. Raises if a single page stays."""

    def evicted(path: Path) -> bool:
        with path.open("rb") as file:
            os.fdatasync(file)
            os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
        return cached_pages(path) == 0

    if not (files := [path for path in paths if path.is_file()]):
        raise RuntimeError("there are no files to evict")
    wait_until(lambda: not [path for path in files if not evicted(path)], f"{files[0].parent} to leave the cache", 10)
