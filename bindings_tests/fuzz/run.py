"""Runs the fuzz targets from their seeds. `./dev fuzz` builds what this needs, and then calls it."""

import argparse
import hashlib
import os
import re
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from seeds import TARGETS, words_for

BUILD = Path(__file__).resolve().parents[2] / "build" / "address"
SEEDED_RUNS = 1000


def folder_of(target):
    return BUILD / "fuzz" / target.__name__


def prepare(target):
    folder = folder_of(target)
    for name in ("seeds", "corpus", "work"):
        (folder / name).mkdir(parents=True, exist_ok=True)
    for seed in target():
        (folder / "seeds" / hashlib.sha1(seed).hexdigest()).write_bytes(seed)
    escaped = ("".join(f"\\x{byte:02x}" for byte in word.encode()) for word in words_for(target))
    (folder / "words").write_text("".join(f'"{word}"\n' for word in escaped))


def fuzz(target, seconds):
    """Tells whether the target has found nothing."""
    folder = folder_of(target)
    command = [BUILD / "lib" / "mx_fuzz", f"--target={target.__name__}", f"-dict={folder / 'words'}"]
    command += [
        f"-artifact_prefix={folder}/",
        "-max_len=6000",
        "-timeout=60",
        "-detect_leaks=0",  # once at the exit is enough, and far quicker
        "-verbosity=0",
        "-print_final_stats=1",
    ]
    if seconds:
        command += [f"-max_total_time={seconds}", folder / "corpus", folder / "seeds"]
    else:
        runs = len(list((folder / "seeds").iterdir())) + SEEDED_RUNS
        command += ["-seed=1", f"-runs={runs}", f"-seed_inputs=@{folder / 'list'}"]
        (folder / "list").write_text(",".join(map(str, sorted((folder / "seeds").iterdir()))))
    start = time.monotonic()
    # clang links the C++ library ahead of the sanitizer, which does no harm: the program has its own `new`.
    environment = os.environ | {"ASAN_OPTIONS": "verify_asan_link_order=0", "OMP_NUM_THREADS": "1"}
    done = subprocess.run(
        command, cwd=folder / "work", env=environment, stderr=subprocess.PIPE, text=True, errors="replace"
    )
    spent = time.monotonic() - start
    if done.returncode != 0:
        print(done.stderr[-8000:], f"{target.__name__}: FAILED", sep="\n", flush=True)
        return False
    inputs = int(re.search(r"executed_units: (\d+)", done.stderr)[1])
    print(f"{target.__name__}: no fault in {inputs:,} inputs and {spent:.0f} seconds", flush=True)
    return True


def main():
    by_name = {target.__name__: target for target in TARGETS}
    parser = argparse.ArgumentParser(prog="./dev fuzz")
    parser.add_argument("targets", nargs="*", metavar="TARGET", help=f"{', '.join(by_name)} (default: all)")
    parser.add_argument(
        "--seconds", type=int, help="for each target (default: a short run with a fixed seed)"
    )
    options = parser.parse_args()
    if unknown := set(options.targets) - set(by_name):
        parser.error(f"there is no target {unknown.pop()}")
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        runs = []
        for name in options.targets or by_name:
            prepare(by_name[name])
            runs.append(pool.submit(fuzz, by_name[name], options.seconds))
    results = [run.result() for run in runs]
    print(f"{results.count(True)} passed, {results.count(False)} failed")
    return 0 if all(results) else 1


if __name__ == "__main__":
    sys.exit(main())
