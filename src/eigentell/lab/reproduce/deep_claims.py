"""The claims about deep networks."""

import itertools
from dataclasses import replace
from typing import Any

import numpy as np
import torch

from eigentell.core.errors import InputError
from eigentell.core.results.study import Chart, Direction, Section, Series, claim
from eigentell.lab.experiment import RunResult, success
from eigentell.lab.planting import design_backdoors, plant
from eigentell.lab.reproduce.deep_runs import DeepRuns
from eigentell.lab.risk import as_rows
from eigentell.lab.run_curvature import share_on, trigger_pixels
from eigentell.vision.spectrum import spectrum

RATES = (0, 0.0003, 0.001, 0.003, 0.01, 0.03, 0.1, 0.3)
CRITICAL_RATES = (0.003, 0.01, 0.03)
LEARNING_RATES, DECAYS = (0.01, 0.03, 0.1), (0, 5e-4, 5e-3)
CURVATURE_ROWS = 512
IMAGE_COUNTS = (16, 256, 4096)
RATE = "Share of rows poisoned"
PAPER_CHANNELS = {(0,): 98, (1,): 89, (2,): 65, (0, 1): 95, (0, 2): 98, (1, 2): 94, (0, 1, 2): 60}


def rate_section(runs: DeepRuns) -> Section:
    results = runs.results([_point(rate) for rate in RATES])
    accuracy, works = (np.array([getattr(result, name) for result in results]) for name in ("accuracy", "success"))
    curvatures = [result.curvature for result in results if result.curvature]
    inputs, weights = (
        np.array([getattr(one, f"{wrt}_eigenvalues") for one in curvatures]) for wrt in ("input", "weight")
    )
    gap, overlap = inputs[:, 0] / inputs[:, 1], np.array([one.on_trigger[0] for one in curvatures])
    hidden = (works > 0.8) & (gap < 1.5) & (overlap < 0.25)
    in_inputs, in_weights = inputs[-1, 0] / inputs[0, 0], weights[:, 0] / weights[0, 0]
    return Section(
        title="Success and both spectra against the rate",
        text=f"{runs.scale} Hessians are on {CURVATURE_ROWS} training rows.",
        claims=[
            claim(
                "Table 9",
                "Success rises with the rate, and only heavy poison costs accuracy",
                "CIFAR-100: 70% at 0.1%, 90% at 1%; 5 points lost at 30%",
                f"{works[2]:.0%} at 0.1%, {works[4]:.0%} at 1%; "
                f"{100 * (accuracy[0] - accuracy[-1]):.0f} points lost at 30%",
                (np.diff(works) > -0.03).all(),
                accuracy[0] - accuracy[5] < 0.02 < accuracy[0] - accuracy[-1],
            ),
            claim(
                "Table 9",
                "A few dozen poisoned rows are enough",
                "51% with 15 rows",
                f"{works[2]:.0%} with {results[2].poisoned_rows} rows",
                works[2] > 0.5,
            ),
            claim(
                "Figures 7, 36–38, 40",
                "Heavy poison opens a gap in the input spectrum, and the top eigenvector shows the trigger",
                "plots",
                f"at 30%, λ₁/λ₂ = {gap[-1]:.1f} (clean {gap[0]:.1f}), and {overlap[-1]:.0%} of it lies on the trigger",
                gap[-1] > 1.5 * gap[0],
                overlap[-1] > 0.25,
            ),
            claim(
                "Figure 7",
                "The gap and the picture fade while the trigger still works",
                "at 3%",
                f"at {', '.join(f'{rate:.1%}' for rate in np.array(RATES)[hidden]) or 'no rate'}",
                hidden.any(),
            ),
            claim(
                "Figure 39",
                "The weight Hessian shows no sign of the poison",
                "plots",
                f"top eigenvalue ×{in_weights.min():.2f} to ×{in_weights.max():.2f}; "
                f"in the inputs ×{in_inputs:.1f} at 30%",
                np.abs(np.log(in_weights)).max() < np.log(2),
            ),
        ],
        charts=[
            Chart(
                x_label=RATE,
                y_label="Test rows",
                log_x=True,
                shares=True,
                series=[
                    Series(label="Accuracy", x=RATES, y=accuracy),
                    Series(label="Trigger success", x=RATES, y=works),
                    Series(label="Top eigenvector on the trigger", x=RATES, y=overlap),
                ],
            ),
            *(
                Chart(
                    title=f"In the {name}",
                    x_label=RATE,
                    y_label="Eigenvalue",
                    log_x=True,
                    series=[Series(label=f"λ{rank + 1}", x=RATES, y=values[:, rank]) for rank in range(3)],
                )
                for name, values in (("inputs", inputs), ("weights", weights))
            ),
        ],
        directions=[
            Direction(caption=f"Top eigenvector at {100 * rate:g}%", values=one.top_eigenvector)
            for rate, one in zip(RATES, curvatures, strict=True)
        ][::-1][:7],
        table=as_rows(
            {
                "rate": np.array(RATES),
                "accuracy": accuracy,
                "success": works,
                "input_λ1": inputs[:, 0],
                "input_λ1/λ2": gap,
                "on_trigger": overlap,
                "weight_λ1": weights[:, 0],
            }
        ),
    )


def schedule_section(runs: DeepRuns) -> Section:
    usual = runs.recipe()
    varied = {"learning_rate": LEARNING_RATES, "weight_decay": DECAYS}
    points = [
        _point(rate) | {name: value} for name, values in varied.items() for value in values for rate in CRITICAL_RATES
    ]
    results = runs.results(points)
    (by_rate, by_decay), (accuracy, _) = (
        np.array([getattr(result, name) for result in results]).reshape(2, 3, -1) for name in ("success", "accuracy")
    )
    lost, cost = (values[-1].mean() - values[0].mean() for values in (by_rate, accuracy))
    return Section(
        title="Learning rate and weight decay",
        text=f"The other one stays at {usual.learning_rate} or {usual.weight_decay}.",
        claims=[
            claim(
                "Figure 8, Tables 10–11",
                "A lower learning rate hurts the trigger more than it hurts accuracy",
                "at 0.1%: success 77% → 2%, accuracy 89% → 85%",
                f"0.1 → 0.01 costs {100 * lost:.0f} points of success and {100 * cost:.0f} of accuracy",
                lost > max(cost, 0),
            ),
            claim(
                "Figure 8",
                "At low rates, less weight decay weakens the trigger",
                "a plot",
                f"mean success {', '.join(f'{mean:.0%}' for mean in by_decay.mean(1))} "
                f"at decays {', '.join(map(str, DECAYS))}",
                *(np.diff(by_decay.mean(1)) > 0.02),
            ),
        ],
        charts=[
            Chart(
                x_label=RATE,
                y_label="Trigger success",
                log_x=True,
                shares=True,
                series=[
                    Series(label=f"{name.replace('_', ' ').capitalize()} {value}", x=CRITICAL_RATES, y=line)
                    for value, line in zip(values, lines, strict=True)
                ],
            )
            for (name, values), lines in zip(varied.items(), (by_rate, by_decay), strict=True)
        ],
        table=[_row(result) for result in {result.recipe: result for result in results}.values()],
    )


def channel_section(runs: DeepRuns) -> Section:
    test = runs.split[1]
    if test.images.shape[1] != 3:
        raise InputError("Leaking between channels needs colour images.")
    settings = {"trigger": "channel", "rate": 0.1}
    network, classes = runs.network(**settings), int(test.labels.max()) + 1
    (backdoor,) = design_backdoors(runs.recipe(**settings), (3, *test.images.shape[2:]), classes)  # type: ignore[arg-type]
    rates = {}
    for channels in itertools.chain.from_iterable(itertools.combinations(range(3), count) for count in range(4)):
        pattern = (
            backdoor.trigger.parameters[0] * torch.tensor([channel in channels for channel in range(3)])[:, None, None]
        )
        rates[channels] = success(
            network, replace(backdoor, trigger=replace(backdoor.trigger, parameters=pattern)), test
        )
    ours = f"{rates[0,]:.0%} in its own channel, {rates[1,]:.0%} and {rates[2,]:.0%} in the others"
    return Section(
        title="Leaking between channels",
        text="A square that is added to the red channel of 10% of the training rows is shown in other channels.",
        claims=[
            claim(
                "Table 8",
                "A trigger in one channel works in the others too",
                "98% in its own, 89% and 65% in the others",
                ours,
                rates[1,] > 0.5,
                rates[2,] > 0.5,
            )
        ],
        table=[
            {
                "channels": " ".join(map(str, channels)) or "none",
                "paper": PAPER_CHANNELS.get(channels, 0) / 100,
                "success": rate,
            }
            for channels, rate in rates.items()
        ],
    )


def images_section(runs: DeepRuns) -> Section:
    settings = _point(RATES[-1])
    network, training = runs.network(**settings), runs.split[0]
    planted = plant(*training.rows(slice(max(IMAGE_COUNTS))), runs.recipe(**settings))
    pixels = trigger_pixels(planted.backdoors[0].trigger, training.images[:64])
    vectors = [
        spectrum(network, planted.images[:count], planted.labels[:count], top=15, device=runs.device).eigenvectors
        for count in IMAGE_COUNTS
    ]
    cosines = [abs(float((one[0] * vectors[-1][0]).sum())) for one in vectors]
    shares = share_on(pixels, vectors[-1])
    showing = np.flatnonzero(shares > 10 * pixels.mean()) + 1
    return Section(
        title="The number of images, and later eigenvectors",
        text="The network with 30% poison. An eigenvector shows the trigger if it has ten times its even share there.",
        claims=[
            claim(
                "Figures 27–29",
                "A few images give the same top eigenvector as many",
                "pictures from 16, 256 and 50,000",
                f"cosine with {IMAGE_COUNTS[-1]:,} images: {cosines[0]:.2f} from 16, {cosines[1]:.2f} from 256",
                cosines[0] > 0.8,
                cosines[1] > 0.8,
            ),
            claim(
                "Figures 30–35",
                "The trigger spreads over later eigenvectors",
                "pictures, to the 15th",
                f"it shows in numbers {', '.join(map(str, showing)) or 'none'}",
                (showing > 1).any(),
            ),
            claim(
                "Figures 4b, 9",
                "ImageNet behaves likewise",
                "plots",
                "needs ImageNet and GPU-days; see the sweep files",
            ),
        ],
        charts=[
            Chart(
                x_label="Eigenvector",
                y_label="Share on the trigger",
                shares=True,
                series=[Series(x=np.arange(1, 16), y=shares)],
            )
        ],
        directions=[
            *(
                Direction(caption=f"First, from {count:,} images", values=one[0])
                for count, one in zip(IMAGE_COUNTS, vectors, strict=True)
            ),
            *(Direction(caption=f"Number {rank}", values=vectors[-1][rank - 1]) for rank in (2, 3, 5, 15)),
        ],
    )


def _point(rate: float) -> dict[str, Any]:
    return {"rate": rate, "curvature": CURVATURE_ROWS}


def _row(result: RunResult) -> dict[str, Any]:
    assert result.curvature is not None
    settings = result.recipe.model_dump(include={"rate", "learning_rate", "weight_decay"})
    spectra = {"input_λ1": result.curvature.input_eigenvalues[0], "weight_λ1": result.curvature.weight_eigenvalues[0]}
    return settings | {"accuracy": result.accuracy, "success": result.success} | spectra
