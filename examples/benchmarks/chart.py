"""Draws the benchmark's JSON file: chart.py RESULTS.json CHART.svg (or .png)."""

import json
import statistics
import sys
from pathlib import Path

import matplotlib
from matplotlib.figure import Figure

STYLES = {
    "libmx": ("libmx", "#d1495b"),
    "mxnet": ("MXNet 1.9.1", "#00798c"),
    "pytorch": ("PyTorch", "#edae49"),
    "pytorch-compiled": ("torch.compile", "#a8701a"),
    "onnxruntime": ("ONNX Runtime", "#6a4c93"),
    "openvino": ("OpenVINO", "#8d96a3"),
    "ncnn": ("ncnn", "#4f9d4a"),
}
BAR = 0.9 / len(STYLES)


def draw(axes, records: list[dict], measure, label) -> None:
    """A cluster of bars for each job. `measure` gives a bar's length, and `label` its text."""
    for row, record in enumerate(records):
        entries = {name: entry for name, entry in record["contenders"].items() if entry["seconds"]}
        names = [name for name in STYLES if name in entries]
        for place, name in enumerate(names):
            position = row + BAR * (place - (len(names) - 1) / 2)
            length = measure(entries[name], entries[record["fastest_peer"]])
            bars = axes.barh(position, length, 0.9 * BAR, color=STYLES[name][1], label=STYLES[name][0])
            axes.bar_label(bars, [label(entries[name])], padding=3, fontsize=7)
    axes.spines[["top", "right"]].set_visible(False)
    axes.margins(x=0.12, y=0.01)


def median_time(entry: dict) -> float:
    return statistics.median(entry["seconds"])


def main(source: str, target: str) -> None:
    results = json.loads(Path(source).read_text())
    records = [record for record in results["jobs"] if "ratio" in record]
    # Overheads have ratios of another order, which would dwarf the networks'. The product has no peer.
    others = ("overhead", "small-add", "eager", "product")
    records = [record for record in records if record["group"] not in others] or records
    figure = Figure(figsize=(10, 1.4 + 0.9 * len(records)), layout="constrained")
    speed, memory = figure.subplots(1, 2, sharey=True, width_ratios=(3, 2))
    draw(
        speed,
        records,
        lambda entry, fastest: median_time(fastest) / median_time(entry),
        lambda entry: f"{1e3 * median_time(entry):.4g} ms",
    )
    speed.axvline(1, color="#cccccc", linewidth=0.8, zorder=0)
    speed.set_xlabel("Speed relative to the fastest peer (longer is better)")
    speed.set_yticks(range(len(records)), [record["job"] for record in records])
    speed.invert_yaxis()
    draw(
        memory,
        records,
        lambda entry, _: entry["peak_bytes"] / 2**20,
        lambda entry: f"{entry['peak_bytes'] / 2**20:.0f}",
    )
    memory.set_xlabel("Peak resident memory in MiB (shorter is better)")
    handles, labels = speed.get_legend_handles_labels()
    legend = dict(zip(labels, handles, strict=True))
    figure.legend(legend.values(), legend, loc="outside lower center", ncols=len(legend), frameon=False)
    figure.suptitle(results["machine"])
    with matplotlib.rc_context({"svg.fonttype": "none", "svg.hashsalt": "chart"}):
        figure.savefig(target, metadata={"Date": None})


if __name__ == "__main__":
    main(*sys.argv[1:])
