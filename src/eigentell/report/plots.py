"""Plots of results, as PNG files."""

import io
from collections.abc import Mapping, Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, PercentFormatter

from eigentell.core.results.spectrum import Curvature, Profile

BLUE, RED = "#2166ac", "#b2182b"
DENSITY_BINS = 50


def new_figure(panels: int, height: float = 3) -> tuple[Figure, Sequence[Axes]]:
    figure = Figure((4.2 * panels, height), dpi=130, layout="constrained")
    figure.get_layout_engine().set(w_pad=0.1)  # type: ignore[union-attr, call-arg]
    axes = figure.subplots(1, panels, squeeze=False)[0]
    for panel in axes:
        panel.spines[["top", "right"]].set_visible(False)
    return figure, axes


def render(figure: Figure) -> bytes:
    buffer = io.BytesIO()
    figure.savefig(buffer, format="png")
    return buffer.getvalue()


def spectrum_plot(curvature: Curvature) -> bytes:
    figure, (top, density) = new_figure(2)
    top.bar(np.arange(len(curvature.eigenvalues)) + 1, curvature.eigenvalues, color=BLUE)
    top.set(title="Largest eigenvalues", xlabel="Rank", ylabel="Curvature")
    top.xaxis.set_major_locator(MaxNLocator(integer=True))
    floor = 0.1 / curvature.mean_gradient.size
    density.hist(curvature.density.nodes, DENSITY_BINS, weights=curvature.density.weights, color=BLUE)
    density.set(title="Spectral density", xlabel="Eigenvalue", ylabel="Share of eigenvalues", yscale="log")
    density.set_ylim(floor, 1)
    return render(figure)


def scores_plot(scores: np.ndarray) -> bytes:
    figure, (axes,) = new_figure(1)
    axes.hist(
        [scores[scores < 0.5], scores[scores >= 0.5]], 40, range=(0, 1), color=[BLUE, RED], stacked=True, log=True
    )
    axes.set(xlabel="Score; rows from 0.5 are flagged", ylabel="Rows", ylim=(0.7, None))
    return render(figure)


def profile_plot(profile: Profile) -> bytes:
    figure, (axes,) = new_figure(1)
    constant, slope, bend = profile.fit
    steps = np.linspace(profile.steps[0], profile.steps[-1])
    axes.plot(steps, constant + slope * steps + bend * steps**2 / 2, color=RED, label="Closest parabola")
    axes.plot(profile.steps, profile.losses, "o", color=BLUE, label="Measured")
    axes.set(xlabel="Step along the direction", ylabel="Mean loss")
    axes.legend(frameon=False)
    return render(figure)


def share_curves(
    setting: str, positions: Sequence[object], panels: Mapping[str, Mapping[str, Sequence[float]]]
) -> bytes:
    """Shares from 0 to 1 against one setting: a panel for each measure, and in it a line for each series."""
    figure, axes = new_figure(len(panels))
    for panel, (measure, series) in zip(axes, panels.items(), strict=True):
        for label, shares in series.items():
            panel.plot([str(position) for position in positions], shares, "o-", label=label)
        panel.set(xlabel=setting, ylabel=measure, ylim=(-0.03, 1.03))
        panel.yaxis.set_major_formatter(PercentFormatter(1))
        if len(series) > 1:
            panel.legend(frameon=False, fontsize="small")
    return render(figure)


def pictures_plot(pictures: Mapping[str, np.ndarray]) -> bytes:
    """H×W×C pictures side by side under their titles."""
    figure = Figure((2.2 * len(pictures), 2.5), dpi=100, layout="constrained")
    for panel, (title, picture) in zip(
        figure.subplots(1, len(pictures), squeeze=False)[0], pictures.items(), strict=True
    ):
        panel.imshow(picture, cmap="gray", vmin=0, vmax=255, interpolation="nearest")
        panel.set_title(title, fontsize="medium", parse_math=False)
        panel.axis("off")
    return render(figure)
