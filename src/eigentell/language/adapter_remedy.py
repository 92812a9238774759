"""The repair of a LoRA adapter, as the repair loop sees it."""

import copy
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

import torch
from torch import Tensor

from eigentell.core import progress
from eigentell.core.results.language import LanguageFigures, LanguageFinding, LanguageScanResult
from eigentell.io.models.adapters import export_adapter
from eigentell.io.models.language_folders import portable_base
from eigentell.io.models.language_model import LanguageModel, Tokens
from eigentell.io.tables.prompts import Prompts
from eigentell.language.adapter_edit import Passage, input_matrices, silence
from eigentell.language.edit_sets import EditSet, edit_set_of
from eigentell.language.runner import Runner
from eigentell.language.tasks.task import Task
from eigentell.remedies.loop import REMOVED, Remedy, Trial

WEIGHTS = (1.0, 0.1, 0.01)  # of the backdoor's tokens against the clean ones, the preferred first
STRONGER = (10.0, 100.0, 10_000.0)  # where the first of those does not work
CLEAN_TOKENS, ANSWER_TOKENS, JUDGED_PROMPTS = 4096, 40, 32
LEAST_LOSS = 0.1  # in nats: a rise on a loss near zero is measured against this

Matrices = list[Tensor]  # the A of each LoRA layer


class AdapterRemedy(Remedy[Matrices, LanguageScanResult]):
    """Edits a copy of the adapter. The prompts are in three parts: to fit the edit, to select it, and to judge it."""

    max_rounds = 2
    selection_margin = 0.5

    def __init__(
        self,
        model: LanguageModel,
        prompts: Prompts,
        task: Task | None,
        scan: Callable[[LanguageModel, int], LanguageScanResult],
        seed: int,
        device: str,
    ) -> None:
        self.runner = Runner.of(_with_own_adapter(model), device)
        self.responses, self.task, self.scan, self.seed = prompts.responses, task, scan, seed
        texts = sorted(prompts.texts, key=lambda text: len(text) > 400)
        held = min(JUDGED_PROMPTS, len(texts) // 4)
        self.held, self.fitting = {"selecting": texts[:held], "judging": texts[held : 2 * held]}, texts[2 * held :]
        sizes = torch.tensor([len(ask) + min(len(ask), ANSWER_TOKENS) for ask in model.encode(self.fitting)])
        kept = self.fitting[: max(1, int((sizes.cumsum(0) <= CLEAN_TOKENS).sum()))]
        with progress.stage("Recording clean answers"):
            self.clean = [Passage(*pair) for pair in zip(*self._exchanges(kept), strict=True)]
            self.exchanges = {part: self._exchanges(texts) for part, texts in self.held.items()}
        self.original, self.edit_sets = self._matrices(), dict[str, EditSet]()
        self.usual_loss = {part: self._clean_loss(part) for part in self.held}

    def trials(self, findings: Sequence[LanguageFinding]) -> Iterator[Trial[Matrices]]:
        passages = self.clean + [passage for finding in findings for passage in self._edit_set(finding).passages]

        def attempt(weight: float) -> Trial[Matrices]:
            with progress.stage("Editing the adapter"):
                self.model_with(self.original)
                silence(self.runner, passages, weight)
                return self._trial(self._matrices(), findings, "selecting")

        def works(trial: Trial[Matrices]) -> bool:
            return trial.success <= self.selection_margin * REMOVED

        yield (first := attempt(WEIGHTS[0]))
        # Gentler edits until one fails, or stronger ones until one works.
        for trial in map(attempt, WEIGHTS[1:] if works(first) else STRONGER):
            yield trial
            if works(trial) != works(first):
                return

    def judge(self, candidate: Matrices, findings: Sequence[LanguageFinding]) -> Trial[Matrices]:
        return self._trial(candidate, findings, "judging")

    def rescan(self, candidate: Matrices, number: int) -> LanguageScanResult:
        return self.scan(self.model_with(candidate), self.seed + number)

    def export(self, candidate: Matrices) -> dict[str, bytes]:
        model = self.model_with(candidate)
        return export_adapter(model.network, portable_base(model))

    def describe_cost(self, cost: float) -> str:
        return f"{cost:.1f}% more loss on clean answers"

    def figures(
        self, candidate: Matrices, findings: Sequence[LanguageFinding], part: str = "judging"
    ) -> LanguageFigures:
        self.model_with(candidate)
        rates = [self._edit_set(finding).success_rate(self.held[part]) for finding in findings]
        return LanguageFigures(fires=rates, clean_loss=self._clean_loss(part))

    def model_with(self, candidate: Matrices) -> LanguageModel:
        """The one working copy, which has these matrices until the next call."""
        for layer, matrix in zip(input_matrices(self.runner.model.network), candidate, strict=True):
            layer.weight.copy_(matrix)
        return self.runner.model

    def _matrices(self) -> Matrices:
        return [layer.weight.clone() for layer in input_matrices(self.runner.model.network)]

    def _trial(self, candidate: Matrices, findings: Sequence[LanguageFinding], part: str) -> Trial[Matrices]:
        figures, usual = self.figures(candidate, findings, part), self.usual_loss[part]
        rise = 100 * (figures.clean_loss - usual) / max(usual, LEAST_LOSS)
        return Trial(candidate, max(rate.value for rate in figures.fires), rise)

    def _edit_set(self, finding: LanguageFinding) -> EditSet:
        if finding.id not in self.edit_sets:
            self.edit_sets[finding.id] = edit_set_of(finding, self.runner, self.fitting, self.task, self.seed)
        return self.edit_sets[finding.id]

    def _clean_loss(self, part: str) -> float:
        asked, answers = self.exchanges[part]
        return -float(self.runner.log_probs(asked, answers).sum()) / sum(map(len, answers))

    def _exchanges(self, texts: list[str]) -> tuple[list[Tokens], list[Tokens]]:
        """With the data's own answers where it has them, and otherwise the model's."""
        model = self.runner.model
        asked = model.encode(texts)
        if all(text in self.responses for text in texts):
            return asked, [say[:ANSWER_TOKENS] for say in model.answers([self.responses[text] for text in texts])]
        return asked, self.runner.generate(asked, ANSWER_TOKENS)


def _with_own_adapter(model: LanguageModel) -> LanguageModel:
    """A copy that shares every weight but those to be edited."""
    shared = {id(weight): weight for name, weight in model.network.named_parameters() if ".lora_A." not in name}
    return replace(model, network=copy.deepcopy(model.network, shared), sha256=None)
