"""How `extract` grows, starts, resumes and survives kills: python -m tests.benchmarks.batches --help"""

import os
import random
import shutil
import signal
import tempfile
import time
from pathlib import Path

import typer

from lungfeat import chest_phantom, write_scan
from tests.benchmarks.extraction import command_line
from tests.cohort.scans import SHAPE, outputs, start, wait_until, write_cohort

app = typer.Typer()
UNTRAINED = ("--encoder", "untrained")
SMALL = (*UNTRAINED, "--encoder-box", "16x16x16")
REGIONS = ("--roi", "1", "--roi", "2", "--roi", "ring(1, 15)", "--features", "density")


def show(name, found):
    print(
        f"{name:32}{found['cpu']:8.1f} CPU s {found['wall']:8.1f} s wall {found['gib']:6.2f} GiB", flush=True
    )


@app.command()
def slices(counts: str = "300,600,1200"):
    """One phantom of 512 x 512 pixels and more and more slices, on one core."""
    for count in map(int, counts.split(",")):
        with tempfile.TemporaryDirectory() as folder:
            write_scan(scan := Path(folder, "chest.nii"), chest_phantom((count, 512, 512), 0.1)[0])
            show(f"{count} slices", command_line(["extract", scan, "-o", Path(folder, "run"), *UNTRAINED], 1))


@app.command()
def start_up():
    """A second process on one tiny phantom, and the help text."""
    with tempfile.TemporaryDirectory() as folder:
        scans = write_cohort(Path(folder), 1)
        for name in ("first", "second"):
            show(f"{name} process", command_line(["extract", scans, "-o", Path(folder, name), *SMALL], 2))
    show("--help", command_line(["--help"], 2))


@app.command()
def cases(counts: str = "40,400,4000", cores: int = 2):
    """More and more tiny phantoms, with their masks given. Each batch is run and then resumed."""
    with tempfile.TemporaryDirectory() as folder:
        manifest = write_cohort(Path(folder), 8, masks=True)
        command_line(["extract", manifest, "-o", Path(folder, "warm-up"), *SMALL], cores)
        for count in map(int, counts.split(",")):
            for n in range(count):  # a file for each, since rows that share one are read once
                shutil.copyfile(Path(folder, f"scans/p{n % 8}.nii.gz"), Path(folder, f"c{n}.nii.gz"))
            rows = (f"c{n},c{n}.nii.gz,drawn/p{n % 8}.nii.gz" for n in range(count))
            manifest.write_text("\n".join(["ID,Image,Mask", *rows]))
            arguments = ["extract", manifest, "-o", Path(folder, f"run{count}"), *SMALL]
            show(f"{count} cases of {'x'.join(map(str, SHAPE))}", command_line(arguments, cores))
            show("  resumed", command_line(arguments, cores))


@app.command()
def workers(count: int = 8):
    """A batch of phantoms of 300 x 512 x 512, on one core and on two."""
    with tempfile.TemporaryDirectory() as folder:
        for seed in range(count):
            write_scan(Path(folder, "scans", f"{seed}.nii.gz"), chest_phantom((300, 512, 512), 0.1, seed)[0])
        one, two = (
            command_line(["extract", Path(folder, "scans"), "-o", Path(folder, f"run{n}"), *UNTRAINED], n)
            for n in (1, 2)
        )
        show("one core", one), show("two cores", two)
        print(f"two cores: {one['wall'] / two['wall']:.2f}x one")


@app.command()
def kills(count: int = 20, seed: int = 0, scans: int = 16, regions: bool = False):
    """Kill a batch at a random moment of its work, resume it, and compare every output with a clean run's.

    With --regions, each scan has three regions of a given mask in place of the segmenter's lungs, and only
    densitometry, so that more of the kills fall among the writes.
    """
    with tempfile.TemporaryDirectory() as folder:
        source, options = write_cohort(Path(folder), scans, masks=regions), REGIONS if regions else SMALL
        arguments = ["extract", source, *options, "--device", "cpu", "-j", "2", "-o"]
        command_line([*arguments, Path(folder, "clean")], 2)
        first, last = (
            Path(folder, "clean", name).stat().st_mtime for name in ("run.json", "store/tables.json")
        )
        seconds = last - first
        rng, identical = random.Random(seed), 0
        for number in range(count):
            command = start(*arguments, run := Path(folder, str(number)))
            wait_until((run / "store").exists)
            time.sleep(moment := rng.uniform(0, seconds))
            if command.poll() is None:
                os.killpg(command.pid, signal.SIGKILL)
            command.communicate()
            saved = len(list(run.glob("store/p*.zip")))
            command_line([*arguments, run], 2)
            identical += (same := outputs(run) == outputs(Path(folder, "clean")))
            print(
                f"killed at {moment:.1f} s with {saved} cases saved: {'identical' if same else 'DIFFERENT'}",
                flush=True,
            )
        print(f"{identical} of {count} resumed runs are identical to the clean one")


if __name__ == "__main__":
    app()
