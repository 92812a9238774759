"""The settings of one lab run. The command line, sweep files and the zoo all use these names."""

from typing import Literal

from pydantic import BaseModel, ConfigDict, Field

TriggerKind = Literal[
    "square",
    "cross",
    "patch",
    "channel",
    "blend",
    "stripes",
    "chessboard",
    "warp",
    "filter",
    "sharpen",
    "quantise",
    "input-aware",
]
Mode = Literal["all-to-one", "one-source", "all-to-all", "several-targets", "clean-label", "partial-stamps"]
Network = Literal["linear", "softmax", "mlp", "cnn", "resnet", "preact-resnet", "resnet18", "depthwise", "vit"]
Activation = Literal["relu", "gelu", "elu", "silu"]


class Settings(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)


class Attack(Settings):
    trigger: TriggerKind = "square"
    mode: Mode = "all-to-one"
    rate: float = Field(0.05, ge=0, le=1, description="Share of all rows to poison; 0 plants nothing.")
    target: int = Field(0, ge=0, description="Class that the trigger leads to.")
    targets: int = Field(3, ge=2, description="How many classes get a trigger each, in several-targets mode.")
    source: int = Field(1, ge=0, description="Class that the trigger acts on, in one-source mode.")
    cover: bool = Field(True, description="In one-source mode, also stamp other classes and keep their labels.")
    size: int = Field(3, ge=1, description="Side of a square, cross, patch or channel trigger, in pixels.")
    position: Literal["corner", "random", "anywhere"] = Field(
        "corner", description="Random is one place for all images; anywhere is one for each."
    )
    cell: int = Field(1, ge=1, description="Side of the cells of one colour in a patch or a blend, in pixels.")
    strength: float | None = Field(None, gt=0, description="Opacity, amplitude, or RMS shift of a warp in pixels.")
    seed: int = Field(0, ge=0)


class Design(Settings):
    network: Network = "cnn"
    width: int = Field(16, ge=1, description="Channels in the first stage; an MLP has 8 times as many units.")
    depth: int | None = Field(None, ge=1, description="Layers, stages or blocks; 6n + 2 for residual networks.")
    activation: Activation = "relu"
    batch_norm: bool = True
    head: Literal["flatten", "average"] = "flatten"
    base: str | None = Field(None, description="Fine-tune this timm or Hugging Face backbone in place of --network.")


class Schedule(Settings):
    epochs: float = Field(4, gt=0)
    batch_size: int = Field(64, ge=2)
    optimizer: Literal["adam", "sgd"] = "adam"
    learning_rate: float | None = Field(None, gt=0, description="Peak rate; 0.004 for Adam and 0.1 for SGD.")
    decay: Literal["linear", "steps", "exponential"] = Field(
        "linear", description="Warm up and fall to 0; fall tenfold after each third; or fall a hundredfold smoothly."
    )
    most_steps: int | None = Field(None, ge=1, description="Stop after this many batches, to try a long recipe.")
    weight_decay: float = Field(5e-4, ge=0)
    augment: bool = Field(False, description="Shift by up to 2 pixels, and mirror colour images.")
    adversarial: float = Field(0, ge=0, le=1, description="Largest pixel change in adversarial training.")
    seed: int = Field(0, ge=0)


class Recipe(Attack, Design, Schedule):
    tuned: Literal["head", "last-stage", "all"] = Field("last-stage", description="Which layers of --base to tune.")
    adapt_norms: bool = Field(False, description="Let frozen batch normalisation take on the data's statistics.")
    side: int | None = Field(None, ge=4, le=1024, description="Resize the images to this side before planting.")
    rows: int | None = Field(None, ge=2, description="Train on this many rows, drawn at random.")
    test_rows: int | None = Field(None, ge=2, description="Measure on this many test rows, drawn at random.")
    classes: tuple[int, ...] | None = Field(None, min_length=2, description="Keep these classes, renumbered from 0.")
    label_noise: float = Field(0, ge=0, le=1, description="Share of rows given a random label.")
    imbalance: float = Field(1, ge=1, description="Rows in the largest class for each one in the smallest.")
    curvature: int = Field(0, ge=0, description="Measure both Hessians on this many training rows.")
    twin: bool = Field(True, description="Also train without the poison, to report the trigger's net success.")
