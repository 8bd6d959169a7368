"""The table and the chart of bench/run.py."""

import statistics
from dataclasses import dataclass, field
from pathlib import Path

from resident import MIB

PEER_NAMES = {"onnxruntime": "ORT", "openvino": "OpenVINO", "litert": "LiteRT", "ncnn": "ncnn"}


@dataclass
class Row:
    """One model at one thread count."""

    name: str
    floor_seconds: float  # Of direct convolutions and products at the peak rate.
    tolerance: float

    seconds: dict[str, float] = field(default_factory=dict)
    memory: dict[str, int] = field(default_factory=dict)
    error: float = float("inf")
    peer_error: float | None = None

    @property
    def fastest_peer(self) -> str:
        return min((engine for engine in self.seconds if engine != "dunnock"), key=self.seconds.__getitem__)

    @property
    def speedup(self) -> float:
        return self.seconds[self.fastest_peer] / self.seconds["dunnock"]


def table_head(thread_counts: list[int]) -> str:
    groups = [
        f"{threads} thread{'s' * (threads > 1)}, ms | Fastest peer | Ratio | Of limit" for threads in thread_counts
    ]
    return f"| Model | {' | '.join(groups)} | Error | MiB |\n|---|{'--:|' * (4 * len(groups) + 2)}"


def table_line(rows: list[Row]) -> str:
    cells = [rows[0].name]
    for row in rows:
        ours, peer = row.seconds["dunnock"], row.fastest_peer
        cells += [f"{ours * 1e3:.4g}", f"{PEER_NAMES[peer]} {row.seconds[peer] * 1e3:.4g}", f"{row.speedup:.2f}x"]
        cells.append(f"{row.floor_seconds / ours:.0%}")
    first = rows[0]
    cells.append(f"{first.error:.0e}" if first.peer_error is None else f"{first.error:.1e} / {first.peer_error:.1e}")
    cells.append(" / ".join(f"{first.memory[engine] / MIB:.0f}" for engine in ("dunnock", first.fastest_peer)))
    return f"| {' | '.join(cells)} |"


def summary(title: str, models: list[list[Row]]) -> str:
    speedups = [[row.speedup for row in column] for column in zip(*models, strict=True)]
    means = " and ".join(f"{statistics.geometric_mean(column):.2f}x" for column in speedups)
    text = f"{title} ({len(models)}): geometric mean {means}, lowest {min(map(min, speedups)):.2f}x"
    gains = [
        rows[0].seconds["dunnock"] / rows[-1].seconds["dunnock"] for rows in models if rows[0].seconds["dunnock"] > 1e-3
    ]
    return text + (
        f"; above 1 ms, more threads gain {statistics.geometric_mean(gains):.2f}x" if gains and speedups[1:] else ""
    )


def draw(models: list[list[Row]], thread_counts: list[int], path: Path) -> None:
    from matplotlib import pyplot, ticker

    pyplot.rcParams.update({"svg.fonttype": "none", "font.size": 8})
    figure, chart = pyplot.subplots(figsize=(7, 0.8 + 0.14 * len(models)), layout="constrained")
    models = sorted(models, key=lambda rows: rows[0].speedup)
    for threads, column in zip(thread_counts, zip(*models, strict=True), strict=True):
        chart.plot(
            [row.speedup for row in column], [row.name for row in column], "o", ms=4, label=f"Threads: {threads}"
        )
    chart.axvline(1, color="grey")
    chart.set(xscale="log", xlabel="Speed over the fastest peer", ylim=(-1, len(models)))
    chart.xaxis.set(
        major_locator=ticker.FixedLocator([1, 1.5, 2, 3, 5, 10]), major_formatter="{x:g}x", minor_formatter=""
    )
    chart.grid(alpha=0.3)
    chart.legend(loc="lower right")
    figure.savefig(path, metadata={"Date": None, "Creator": None})
