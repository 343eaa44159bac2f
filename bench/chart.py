"""One chart of the speed-ups over peers."""

from bench.harness import Figure
from fastbp.reports.figures import new_panels, save_plot
from fastbp.reports.text import format_value

SECTIONS = ("batches", "solutions", "evaluations", "streams", "tables")


def draw_chart(figures: dict[str, list[Figure]], path: str) -> None:
    bars = [
        (section, figure)
        for section in SECTIONS
        for figure in figures.get(section, ())
        if figure.unit == "×" and figure.met is not None and figure.target.low > 0
    ]
    chart, (axes,) = new_panels([""], size=(9, 1.2 + 0.26 * len(bars)))
    for row, (section, figure) in enumerate(bars):
        low, high = figure.spread or (figure.value, figure.value)
        axes.barh(row, figure.value - 1, left=1, color=f"C{SECTIONS.index(section)}", label=section)
        axes.plot([low, high], [row, row], color="black", linewidth=1, label="range of repeats")
    axes.set_yticks(range(len(bars)), [f.name.removesuffix(", speed-up") for _, f in bars])
    results = [f"{format_value(round(f.value, 1))}× {f.note}" for _, f in bars]
    axes.secondary_yaxis("right").set_yticks(range(len(bars)), results)
    axes.use_sticky_edges = False
    axes.set(xscale="log", xlabel="times faster than the peer", ylim=(len(bars) - 0.4, -0.6))
    axes.xaxis.set_major_formatter("{x:g}")
    axes.axvline(1, color="black", linewidth=1)
    handles, labels = axes.get_legend_handles_labels()
    unique = dict(zip(labels, handles, strict=True))
    chart.legend(unique.values(), unique, loc="outside upper center", ncols=6, frameon=False)
    save_plot(chart, path)
