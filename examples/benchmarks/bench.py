"""Time libmx beside MXNet 1.9.1, PyTorch, ONNX Runtime, OpenVINO and ncnn: `./dev bench`.

Each library runs in a process of its own, with the same graph, weights and threads. They take turns, so that
all meet the same noise. A network's run goes from NumPy to NumPy. The exit status tells whether the results
agree; a missed target does not change it. The group `serving` compares libmx with itself.
"""

import argparse
import json
import os
import platform
import re
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from contest import HERE, PYTHON_VARIABLES, Rules, library_of, python_for, run_job
from jobs import ALL_PEERS, COMPILED, EXTRA_GROUPS, PUBLISHED_ARCHITECTURES, Job, all_jobs, resnet_job
from report import describe, describe_groups, summarize
from serving import ROWS, Row, describe_row, measure_row


def positive(text: str) -> int:
    if int(text) < 1:
        raise argparse.ArgumentTypeError(f"{text} is less than 1")
    return int(text)


def make_parser(jobs: list[Job | Row]) -> argparse.ArgumentParser:
    groups = {"published": ["(published-NAME for each model in the folder MX_TEST_MODELS)"]}
    for job in jobs:
        if job.group != "published":
            groups.setdefault(job.group, []).append(job.name)
    parser = argparse.ArgumentParser(
        prog="./dev bench",
        description=__doc__,
        epilog="\n".join(
            ["groups and jobs:", *(f"  {key}: {' '.join(names)}" for key, names in groups.items())]
        ),
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    add = parser.add_argument
    add("names", nargs="*", help=f"jobs or groups; by default all but {' and '.join(EXTRA_GROUPS)}")
    add(
        "--peers",
        nargs="*",
        choices=[*ALL_PEERS, "all"],
        help=f"by default all that are installed but {COMPILED}",
    )
    add("--threads", type=positive, default=len(os.sched_getaffinity(0)))
    add("--turns", type=positive, default=7)
    add("--seconds", type=float, default=0.15, help="the length of a turn, which has at least one run")
    add("--isa", choices=["avx2"], help="cap the instruction set; leaves out ONNX Runtime and ncnn")
    add("--json", type=Path, help="write all measurements to this file")
    add("--chart", type=Path, help="draw them in this .svg or .png file")
    add("--depth", type=int, choices=(18, 50), help="time this ResNet's inference")
    add("--batch", type=positive, help="time a ResNet's inference at this batch size")
    return parser


def chosen_jobs(jobs: list[Job | Row], options: argparse.Namespace) -> list[Job | Row]:
    for name in options.names:
        if not any(name in (job.name, job.group) for job in jobs):
            is_published = name == "published" or name in PUBLISHED_ARCHITECTURES
            hint = "set MX_TEST_MODELS to a folder of models" if is_published else "--help lists them"
            sys.exit(f"There is no job or group {name!r}; {hint}")
    missing = [name for name in PUBLISHED_ARCHITECTURES if not any(job.name == name for job in jobs)]
    if missing and (
        "architectures" in options.names or not (options.names or options.depth or options.batch)
    ):
        print(f"Left out, as no folder MX_TEST_MODELS holds them: {', '.join(missing)}")
    chosen = [job for job in jobs if job.name in options.names or job.group in options.names]
    if options.depth or options.batch:
        chosen.append(resnet_job(options.depth or 50, options.batch or 1))
    return chosen or [job for job in jobs if job.group not in EXTRA_GROUPS]


def chosen_peers(options: argparse.Namespace) -> tuple[str, ...]:
    peers = []
    for peer in ALL_PEERS if options.peers is None or "all" in options.peers else options.peers:
        variable = PYTHON_VARIABLES[library_of(peer)]
        if options.isa and peer in ("onnxruntime", "ncnn"):
            print(f"{peer} is left out: its instruction set cannot be capped")
        elif options.peers is None and peer == COMPILED:
            print(f"{peer} is left out: compiling takes minutes, so it needs '--peers all' or its name there")
        elif python_for(peer):
            peers.append(peer)
        elif options.peers:
            sys.exit(f"Set {variable} to a Python that has {library_of(peer)}, or run ./dev bench")
        else:
            print(f"{peer} is left out: {variable} is not set")
    return tuple(peers)


def describe_machine(rules: Rules) -> str:
    model = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    cap = f", capped at {rules.isa}" if rules.isa else ""
    return f"{model[1] if model else platform.machine()}, {rules.threads} threads{cap}"


def seconds_of_others() -> float:
    """The processor time that other programs, and the host of a virtual machine, have taken on our cores."""
    cores = {f"cpu{core}" for core in os.sched_getaffinity(0)}
    rows = [row for row in map(str.split, Path("/proc/stat").read_text().splitlines()) if row[0] in cores]
    user, nice, system, steal = 1, 2, 3, 8
    ticks = sum(int(row[column]) for row in rows for column in (user, nice, system, steal))
    return ticks / os.sysconf("SC_CLK_TCK") - sum(os.times()[:4])


def measure(job: Job | Row, rules: Rules) -> dict:
    start, taken = time.perf_counter(), seconds_of_others()
    if isinstance(job, Row):
        record = measure_row(job, rules)
    else:
        record = summarize(job, run_job(job, rules), rules.peers)
    return record | {"cores_taken_by_others": (seconds_of_others() - taken) / (time.perf_counter() - start)}


def draw_chart(results: str, path: Path) -> None:
    with tempfile.TemporaryDirectory() as folder:
        source = Path(folder, "results.json")
        source.write_text(results)
        subprocess.run([python_for("pytorch") or sys.executable, HERE / "chart.py", source, path], check=True)


def main() -> None:
    jobs = [*all_jobs(), *ROWS]
    options = make_parser(jobs).parse_args()
    jobs = chosen_jobs(jobs, options)
    for path in filter(None, (options.json, options.chart)):
        if not path.parent.is_dir():
            sys.exit(f"There is no folder {path.parent} to write {path.name} in")
    peers = chosen_peers(options) if any(isinstance(job, Job) for job in jobs) else ()
    rules = Rules(peers, options.threads, options.turns, options.seconds, options.isa)
    machine, records = describe_machine(rules), []
    print(machine)
    for job in jobs:
        records.append(measure(job, rules))
        print((describe_row if isinstance(job, Row) else describe)(records[-1]), flush=True)
    print(describe_groups(records))
    results = json.dumps({"version": 1, "machine": machine, "jobs": records}, indent=1)
    if options.json:
        options.json.write_text(results + "\n")
    if options.chart:
        draw_chart(results, options.chart)
    if wrong := [record["job"] for record in records if record["faults"]]:
        sys.exit(f"Wrong or missing results in: {', '.join(wrong)}")


if __name__ == "__main__":
    main()
