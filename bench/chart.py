"""One chart of the main speed-ups over peers."""

from bench.harness import Figure
from fastbp.reports.figures import new_panels, save_plot

# A label for each figure, by its section and name.
JOBS = {
    "batches": {"xor": "Trials of a 2-4-1 network", "font": "Trials of a 35-30-26 network"},
    "solutions": {"parity solved": "Solving parity, by each side's best rule"},
    "evaluations": {
        "8-16-1 × 1,000": "A gradient of 8-16-1 on 1,000 rows",
        "784-128-10 × 5,000": "A gradient of 784-128-10 on 5,000 rows",
    },
    "tables": {"all six fits": "Default fits of six small tables"},
    "streams": {
        "256 filters of 16 taps, guarded": "A bank of 256 filters",
        "guarded 10-16-1": "A 10-16-1 network learning online",
        "Kalman, 32 taps": "A Kalman filter of 32 taps",
    },
    "echo": {"a sample": "Cancelling echo with 1,024 taps"},
}


def draw_chart(figures: dict[str, list[Figure]], path: str) -> None:
    bars = {
        labels[name]: figure
        for section, labels in JOBS.items()
        for figure in figures.get(section, ())
        if (name := figure.name.removesuffix(", speed-up")) in labels and figure.value
    }
    chart, (axes,) = new_panels([""], size=(9, 0.7 + 0.24 * len(bars)))
    for row, figure in enumerate(bars.values()):
        axes.barh(row, figure.value, color="C0")
        axes.plot(figure.spread, [row, row], color="black", linewidth=1)
    axes.set_yticks(range(len(bars)), bars)
    results = [f"{figure.value:.1f}× {figure.note}" for figure in bars.values()]
    axes.secondary_yaxis("right").set_yticks(range(len(bars)), results)
    axes.set_xlabel("times as fast as the fastest peer, with the range of the repeats")
    axes.set_ylim(len(bars) - 0.4, -0.6)
    axes.axvline(1, color="black", linewidth=1, linestyle=":")
    save_plot(chart, path)
