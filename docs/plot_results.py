"""Draws results.svg from the tables of results.md. Needs matplotlib."""

from pathlib import Path

import matplotlib.pyplot as plt

DOCS = Path(__file__).parent
# Each set's column in the table of errors that we measured, and in that of published ones.
SETS = {"KITTI": (0, 0), "Middlebury, 2 px": (1, 1), "ETH3D": (3, 2)}
TIME_COLUMN = 1
PUBLISHED_TIMES = {"Fast-FoundationStereo": 27.3}
PRESETS = ("`learned`, `fast`", "`learned`, `balanced`", "`learned`, `best`")
PUBLISHED = (*(f"Lite Any Stereo 2, {size}" for size in "SMH"), *PUBLISHED_TIMES)
# Rows, their markers and their colour.
GROUPS = (
    (PRESETS, "<^>", "tab:red"),
    (("`census`", "`mc-cnn-fast`", "`mc-cnn-accurate`"), "oDP", "tab:blue"),
    (("libSGM, 4 paths", "libSGM, 8 paths", "OpenCV SGBM"), "osv", "tab:gray"),
    (PUBLISHED, "<^>s", "tab:green"),
)


def rows_named(name: str) -> list[list[str]]:
    """The cells of each table row with that name: first that of accuracy, then that of time."""
    lines = (DOCS / "results.md").read_text(encoding="utf-8").splitlines()
    return [line.split("|")[2:-1] for line in lines if line.startswith(f"| {name} |")]


def main() -> None:
    plt.rcParams.update({"svg.fonttype": "none", "svg.hashsalt": "stereo", "font.size": 9})
    figure, panels = plt.subplots(1, len(SETS), figsize=(10.5, 3.4), layout="constrained")
    for panel, (title, columns) in zip(panels, SETS.items(), strict=True):
        for names, markers, colour in GROUPS:
            is_read = names is PUBLISHED
            for name, marker in zip(names, markers, strict=True):
                errors, *times = rows_named(name)
                time = PUBLISHED_TIMES.get(name) or float(times[0][TIME_COLUMN])
                error = float(errors[columns[is_read]].strip() or "nan")
                style = {"color": colour, "fillstyle": "none" if is_read else "full"}
                panel.plot(time, error, marker, label=name.replace("`", ""), **style)
        panel.set(title=title, xscale="log", yscale="log", xlabel="ms at 1242 x 375")
        panel.set_ylim(1, 25)
        panel.set_yticks([1, 2, 5, 10, 20], minor=False)
        for axis in (panel.xaxis, panel.yaxis):
            axis.set_major_formatter("{x:g}")
        panel.grid(alpha=0.3)
    panels[0].set_ylabel("bad pixels (%)")
    entries = panels[0].get_legend_handles_labels()
    figure.legend(*entries, loc="outside right center", title="Hollow: errors read, not run")
    figure.savefig(DOCS / "results.svg", metadata={"Date": None, "Creator": None})


if __name__ == "__main__":
    main()
