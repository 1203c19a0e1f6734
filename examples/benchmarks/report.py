"""Turns measurements into ratios, verdicts and text."""

import statistics
from dataclasses import asdict

from contest import Entry
from jobs import GROUP_TARGETS, Job


def summarize(job: Job, entries: dict[str, Entry], chosen_peers: tuple[str, ...] = ()) -> dict:
    """A job's record in the JSON file. Above 1, `ratio` says that libmx is faster than the fastest peer."""
    record = {"job": job.name, "group": job.group, "target": job.target}
    record["contenders"] = {name: asdict(entry) for name, entry in entries.items()}
    if left_out := [peer for peer in chosen_peers if peer not in job.peers]:
        record["left_out"] = {"peers": left_out, "reason": job.why_no_others}
    record["faults"] = [
        f"{name} failed: {entry.failure}" if entry.failure else f"{name} is off by {entry.error:.1e}"
        for name, entry in entries.items()
        if name not in job.excused and (entry.failure or not (entry.error or 0) <= job.tolerance)
    ]
    ours = entries["libmx"]
    peers = {name: entry for name, entry in entries.items() if name in job.peers and entry.seconds}
    if not (ours.seconds and peers):
        return record
    fastest = min(peers, key=lambda name: statistics.median(peers[name].seconds))
    # Neighbours in time meet the same noise, so their ratio is steadier than either time.
    ratios = [theirs / mine for mine, theirs in zip(ours.seconds, peers[fastest].seconds, strict=True)]
    record |= {"fastest_peer": fastest, "ratio": statistics.median(ratios), "turn_ratios": ratios}
    share, rivals = job.memory_target or (None, ())
    if peaks := [peers[name].peak_bytes for name in rivals if name in peers]:
        record |= {"memory_ratio": ours.peak_bytes / min(peaks), "memory_target": share}
    return record


def duration(seconds: float) -> str:
    return f"{1e3 * seconds:.2f} ms" if seconds >= 1e-3 else f"{1e6 * seconds:.2f} us"


def verdict(target: float, is_met: bool) -> str:
    return f"(target {target:g}: {'met' if is_met else 'MISSED'})"


def noise_warning(record: dict) -> list[str]:
    """Threads that spin for each other slow down many times over when one of them loses its core."""
    cores = record.get("cores_taken_by_others", 0)
    return [f"  NOISY: other programs took {cores:.1f} cores meanwhile"] if cores > 0.1 else []


def describe(record: dict) -> str:
    lines = [record["job"]]
    for name, entry in record["contenders"].items():
        if entry["failure"]:
            lines.append(f"  {name:16} failed: {entry['failure']}")
            continue
        time, peak = duration(statistics.median(entry["seconds"])), entry["peak_bytes"] / 2**20
        error = "unchecked" if entry["error"] is None else f"error {entry['error']:.0e}"
        lines.append(f"  {name:16}{time:>12}{peak:7.0f} MiB   {error}   {entry['variant']}".rstrip())
    if left_out := record.get("left_out"):
        lines.append(f"  left out, as {left_out['reason']}: {', '.join(left_out['peers'])}")
    if ratio := record.get("ratio"):
        spread = f"{min(record['turn_ratios']):.2f} to {max(record['turn_ratios']):.2f}"
        lines.append(f"  speed {ratio:.2f} of {record['fastest_peer']}'s, turns {spread}")
        if target := record["target"]:
            lines[-1] += f" {verdict(target, ratio >= target)}"
    if ratio := record.get("memory_ratio"):
        lines[-1] += (
            f"; memory {ratio:.2f} {verdict(record['memory_target'], ratio <= record['memory_target'])}"
        )
    return "\n".join([*lines, *noise_warning(record), *(f"  WRONG: {fault}" for fault in record["faults"])])


def describe_group(group: str, records: list[dict]) -> str:
    mean = statistics.geometric_mean(record["ratio"] for record in records)
    line = f"{group}: geometric mean {mean:.2f} over {len(records)}"
    if target := GROUP_TARGETS.get(group):
        line += f" {verdict(target, mean >= target)}"
    lowest = min(records, key=lambda record: record["ratio"])
    line += f", lowest {lowest['ratio']:.2f} in {lowest['job']}"
    if target := lowest["target"]:
        line += f" {verdict(target, lowest['ratio'] >= target)}"
    if shares := [record["memory_ratio"] for record in records if "memory_ratio" in record]:
        line += f"; memory at most {max(shares):.2f}"
    return line


def describe_groups(records: list[dict]) -> str:
    groups = {}
    for record in records:
        if "ratio" in record:
            groups.setdefault(record["group"], []).append(record)
    return "\n".join(describe_group(*group) for group in groups.items())
