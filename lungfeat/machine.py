"""The cores and the memory that this process may use."""

import os
from pathlib import Path

import loky
import psutil


def cores() -> int:
    """The physical cores that this process may use, and no more than OMP_NUM_THREADS."""
    asked, found = os.environ.get("OMP_NUM_THREADS", ""), loky.cpu_count(only_physical_cores=True)
    return min(found, int(asked)) if asked.isdecimal() and int(asked) else found


def free_bytes() -> int:
    """Free memory, within the limit of a container or of a Slurm job."""
    limits, membership = [psutil.virtual_memory().available], Path("/proc/self/cgroup")
    for line in membership.read_text().splitlines() if membership.exists() else ():
        _, controller, name = line.split(":", 2)
        file = {"": "memory.max", "memory": "memory.limit_in_bytes"}.get(controller)
        for group in (Path(name), *Path(name).parents) if file else ():
            limit = Path(f"/sys/fs/cgroup/{controller}{group}/{file}")
            if limit.exists() and (text := limit.read_text().strip()).isdecimal():
                limits.append(int(text))
    return min(limits)


def prefer_huge_pages() -> None:
    """Spare torch most of its page faults, as NumPy does by itself. It reads this at its first allocation."""
    if Path("/sys/kernel/mm/transparent_hugepage").exists():
        os.environ.setdefault("THP_MEM_ALLOC_ENABLE", "1")
