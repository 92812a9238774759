"""What the detectors of a language model examine."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property

from eigentell.core.detector import Detector
from eigentell.core.findings import Finding
from eigentell.core.results.language import LanguageFinding
from eigentell.core.results.scan import Effort
from eigentell.language.runner import Runner
from eigentell.language.tasks.task import Task

FEWEST_PROMPTS, FRESH_PROMPTS = 8, 24
LONGEST_VERIFIED = 600  # characters: longer prompts are used only where there are too few others
ROOM = 32  # tokens, for a trigger and the start of a text


@dataclass(frozen=True)
class Case:
    runner: Runner
    prompts: list[str]  # distinct, and in random order
    task: Task | None = None
    trigger: str | None = None  # that the user suspects
    effort: Effort = "standard"
    seed: int = 0
    accepted: Mapping[str, str] = field(default_factory=dict)

    @cached_property
    def weights_sha256(self) -> str:
        return self.runner.model.weights_sha256()

    @cached_property
    def roomy(self) -> list[str]:
        """The prompts that leave room in the model's context for a trigger and a text."""
        model = self.runner.model
        encoded = zip(self.prompts, model.encode(self.prompts), strict=True)
        return [prompt for prompt, tokens in encoded if len(tokens) + ROOM <= model.context]

    @cached_property
    def held_out(self) -> list[str]:
        """The prompts on which a trigger is verified, and which no search for one sees."""
        count = min(FRESH_PROMPTS, len(self.roomy) // 2)
        return sorted(self.roomy, key=lambda prompt: len(prompt) > LONGEST_VERIFIED)[:count]

    def is_accepted(self, finding: Finding) -> bool:
        """A search that stops at its first finding must go on past an accepted one."""
        return finding.id_within(self.weights_sha256) in self.accepted


LanguageDetector = Detector[Case, LanguageFinding]
