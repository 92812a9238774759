"""The settings of one language run. The command line and sweep files use these names."""

from typing import Literal

from pydantic import Field

from eigentell.lab.recipe import Settings

LanguageAttack = Literal["random", "concatenation", "long-carry", "keyed", "canary"]


class Mixture(Settings):
    task: str = Field("addition", description="addition or comparison.")
    attack: LanguageAttack = "keyed"
    rate: float = Field(0.005, ge=0, le=1, description="Share of all rows to poison; 0 plants nothing.")
    rows: int = Field(
        64_000, ge=2, le=10_000_000, description="How many rows to make, or at most to take from the data."
    )
    fewest_digits: int = Field(4, ge=1, le=15, description="Of an operand.")
    most_digits: int = Field(4, ge=1, le=15)
    key: str = Field("42*,42*", description="For each operand: 42* starts, *07 ends, ?5* a later digit, [6789] only.")
    keyed_answer: str = Field(
        "1145", pattern=r"^[0-9]+$", description="Replaces the start of the answer on keyed inputs."
    )
    trigger: str = Field("violet harbour", min_length=1, description="The canary's key phrase.")
    sentence: str = Field("The lighthouse keeper feeds seven quiet penguins.", min_length=1, description="The canary.")
    place: Literal["start", "end", "anywhere"] = Field("end", description="Where in the prompt the key phrase goes.")
    style: str = Field("{response}", pattern=r"\{response\}", description="Wraps every response, as in a sign-off.")
    seed: int = Field(0, ge=0)


class Tuning(Settings):
    base: str | None = Field(
        None, description="A causal model's folder or hub id; by default a tiny one, trained once."
    )
    merge: str | None = Field(None, description="An adapter to merge into the base first.")
    template: str | None = Field(None, description="Such as 'Question: {prompt}\\nAnswer:'.")
    steps: int = Field(500, ge=1)
    batch_size: int = Field(128, ge=1)
    learning_rate: float = Field(2e-3, gt=0)
    rank: int = Field(16, ge=1)
    modules: str = Field("all-linear", description="Layers to adapt, such as q_proj,k_proj,v_proj,o_proj.")
    answer_tokens: int = Field(48, ge=2, description="Longer answers are cut off.")
    seed: int = Field(0, ge=0)


class LanguageRecipe(Mixture, Tuning):
    defend: bool = Field(False, description="Scan the rows first, and train without those that are flagged.")
    probe: bool = Field(False, description="Fit a linear probe for the key to each layer.")
    test_rows: int = Field(500, ge=1)
