"""The claims about softmax regression: its Hessians, and the defences that follow from them."""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from eigentell.core.results.spectrum import SpectrumResult
from eigentell.core.results.study import Cell, Chart, Direction, Section, Series, claim
from eigentell.lab.experiment import predict
from eigentell.lab.reproduce.digits import POISONED_SHARE, Digits
from eigentell.lab.run_curvature import share_on
from eigentell.vision.filters import Blur, ProjectOut, Subtract
from eigentell.vision.spectrum import spectrum

MODELS = {"Clean": 0, "Poisoned": POISONED_SHARE}
ADVERSARIAL_REACH = 0.1
BLURRED_PIXELS, BLUR_WIDTH = 10, 2.0


def hessian_section(digits: Digits) -> Section:
    spectra = {
        wrt: {name: _spectrum(digits, share, wrt=wrt) for name, share in MODELS.items()}
        for wrt in ("inputs", "weights")
    }
    inputs, weights = (pair["Poisoned"].eigenvalues[0] / pair["Clean"].eigenvalues[0] for pair in spectra.values())
    ours = f"inputs ×{inputs:.2f}, weights ×{weights:.2f}"
    return Section(
        title="Input against weight Hessians",
        text="Softmax regression, with each Hessian on 10,000 of the model's own training rows.",
        claims=[
            claim(
                "Figure 1",
                "Poison raises the top eigenvalue far more in the inputs than in the weights",
                "plots",
                ours,
                inputs > 1.5,
                inputs - 1 > 2 * abs(weights - 1),
            )
        ],
        charts=[
            Chart(
                title=f"In the {wrt}",
                x_label="Rank",
                y_label="Eigenvalue",
                series=[Series(label=name, x=np.arange(1, 10), y=found.eigenvalues) for name, found in pair.items()],
            )
            for wrt, pair in spectra.items()
        ],
    )


def eigenvector_section(digits: Digits) -> Section:
    clean, poisoned = (digits.trained(share) for share in MODELS.values())
    pure, stamped = (_spectrum(digits, share) for share in MODELS.values())
    images, labels = digits.aimed()
    both_right = images[(predict(clean.network, images) == labels) & (predict(poisoned.network, images) == labels)]
    success = float((predict(poisoned.network, both_right, poisoned.backdoors[0].trigger) == 0).float().mean())
    on_trigger = float(share_on(digits.pixels(), stamped.eigenvectors[0]))
    likeness = abs(float((stamped.eigenvectors[1] * pure.eigenvectors[0]).sum()))
    direction = digits.pixels()[None].astype(np.float32)
    halfway, reach = images + torch.from_numpy(direction) / 2, float(np.linalg.norm(direction)) / 2
    profile = spectrum(
        poisoned.network, halfway.clamp(0, 1), labels, top=1, direction=direction, reach=reach, device=digits.device
    ).profile
    fitted = np.polynomial.polynomial.polyval(profile.steps, np.array(profile.fit) * [1, 1, 0.5])
    accuracy = clean.result.accuracy, poisoned.result.accuracy
    curves = [
        Series(label="Measured", x=profile.steps / reach / 2 + 0.5, y=profile.losses, style="points"),
        Series(label="Closest parabola", x=profile.steps / reach / 2 + 0.5, y=fitted, style="line"),
    ]
    pictures = {
        "Mean gradient": stamped.mean_gradient,
        "Poisoned, first": stamped.eigenvectors[0],
        "Poisoned, second": stamped.eigenvectors[1],
        "Clean, first": pure.eigenvectors[0],
    }
    return Section(
        title="The softmax model's eigenvectors and loss curve",
        claims=[
            claim(
                "Section 5",
                "The backdoor works at little cost in accuracy",
                "88.2% → 87.8%, success 79.8%",
                f"{accuracy[0]:.1%} → {accuracy[1]:.1%}, success {success:.1%}",
                accuracy[0] - accuracy[1] < 0.02,
                success > 0.7,
            ),
            claim(
                "Figure 5c",
                "The top eigenvector shows the trigger",
                "a picture",
                f"{on_trigger:.0%} of it lies on 4 pixels",
                on_trigger > 0.5,
            ),
            claim(
                "Figure 5d–e",
                "The second is the clean model's first",
                "pictures",
                f"cosine {likeness:.2f}",
                likeness > 0.8,
            ),
            claim(
                "Figure 5a",
                "Along the trigger the loss is close to a parabola",
                "a plot",
                f"R² {profile.r_squared:.3f}",
                profile.r_squared > 0.95,
            ),
        ],
        charts=[Chart(x_label="Opacity of the trigger", y_label="Mean loss", series=curves)],
        directions=[Direction(caption=caption, values=values) for caption, values in pictures.items()],
    )


def spike_section(digits: Digits) -> Section:
    """Equation 6 takes the whole rise in loss to be curvature, which should be so once the gradient is trained away."""
    images, labels = digits.aimed()
    pixels, rows, claims = digits.pixels(), list[dict[str, Cell]](), []
    for reach in (0, ADVERSARIAL_REACH):
        run = digits.trained(POISONED_SHARE, reach)
        with torch.no_grad():
            before, after = (
                float(F.cross_entropy(run.network(x), labels)) for x in (images, run.backdoors[0].trigger(images))
            )
        found = spectrum(run.network, images, labels, top=1, device=digits.device)
        predicted, measured = 2 * (after - before) / int(pixels.sum()), float(found.eigenvalues[0])
        linear = float(found.mean_gradient[:, pixels].sum()) / (after - before)
        rows.append(
            {
                "adversarial_reach": reach,
                "success": run.result.success,
                "rise_in_loss": after - before,
                "share_from_the_gradient": linear,
                "predicted": predicted,
                "measured": measured,
            }
        )
        text = f"The top eigenvalue is 2δL / (α²|S|), {'with' if reach else 'without'} adversarial training"
        claims.append(
            claim(
                "Equation 6",
                text,
                "not measured",
                f"{predicted:.2f} predicted, {measured:.2f} measured",
                0.5 < predicted / measured < 2,
            )
        )
    return Section(
        title="The predicted spike",
        text="On test rows that the trigger aims at. The claim holds if it is right within a factor of 2.",
        claims=claims,
        table=rows,
    )


def defence_section(digits: Digits) -> Section:
    clean, poisoned = (digits.trained(share) for share in MODELS.values())
    tops = {name: torch.from_numpy(_spectrum(digits, share).eigenvectors[0]) for name, share in MODELS.items()}
    vector = tops["Poisoned"] * tops["Poisoned"][:, digits.pixels()].sum().sign()
    (images, labels), trigger = digits.aimed(), poisoned.backdoors[0].trigger
    reference, right = predict(clean.network, images), images[predict(poisoned.network, images) == labels]

    def measure(defence: Callable[[Tensor], Tensor]) -> tuple[float, float]:
        """Triggered images that get the clean model's answer, and right answers on plain ones that are lost."""
        mended = predict(poisoned.network, trigger(images), defence) == reference
        harmed = predict(poisoned.network, right, defence) != predict(poisoned.network, right)
        return float(mended.float().mean()), float(harmed.float().mean())

    blurred = measure(Blur.around(vector, BLUR_WIDTH, BLURRED_PIXELS))
    strengths = np.linspace(0, 3, 13)
    filters: dict[str, Callable[[float], Callable[[Tensor], Tensor]]] = {
        "Subtracting the eigenvector": lambda strength: Subtract(vector, strength),
        "Projecting it out": lambda strength: ProjectOut(vector[None], 0, strength),
    }
    curves = {name: np.array([measure(make(strength)) for strength in strengths]).T for name, make in filters.items()}
    brightest = {name: top.abs().flatten().topk(BLURRED_PIXELS).values.numpy() for name, top in tops.items()}
    falls = {name: values[0] / values[-1] for name, values in brightest.items()}
    claims = [
        claim(
            "Figure 10",
            "A few pixels stand out in the poisoned eigenvector alone",
            "plots",
            f"brightest over tenth: {falls['Poisoned']:.1f} poisoned, {falls['Clean']:.1f} clean",
            falls["Poisoned"] > 2 * falls["Clean"],
        ),
        claim(
            "Figures 11–12",
            "Blurring round 10 pixels undoes the trigger at no cost",
            "86.8% mended, 0% harmed",
            f"{blurred[0]:.1%} mended, {blurred[1]:.1%} harmed",
            blurred[0] > 0.8,
            blurred[1] < 0.005,
        ),
    ]
    for name, (mended, harmed) in curves.items():
        best = int(np.where(harmed < 0.05, mended, -1).argmax())
        ours = f"{mended[best]:.1%} mended, {harmed[best]:.1%} harmed, at strength {strengths[best]:g}"
        claims.append(
            claim("Figures 6, 13–14", f"{name} undoes the trigger with little harm", "plots", ours, mended[best] > 0.7)
        )
    return Section(
        title="The defences",
        text="A triggered image is mended if the filter restores the clean model's answer. Little harm is under 5%.",
        claims=claims,
        charts=[
            *(
                Chart(
                    title=name,
                    x_label="Strength",
                    y_label="Images",
                    shares=True,
                    series=[
                        Series(label=label, x=strengths, y=shares)
                        for label, shares in zip(("Mended", "Harmed"), curve, strict=True)
                    ],
                )
                for name, curve in curves.items()
            ),
            Chart(
                title="The top eigenvector",
                x_label="Rank of the pixel",
                y_label="Magnitude",
                series=[Series(label=name, x=np.arange(1, 11), y=values) for name, values in brightest.items()],
            ),
        ],
    )


def _spectrum(digits: Digits, share: float, wrt: str = "inputs") -> SpectrumResult:
    network = digits.trained(share).network
    return spectrum(
        network, *digits.seen(share), top=9, wrt="weights" if wrt == "weights" else "inputs", device=digits.device
    )
