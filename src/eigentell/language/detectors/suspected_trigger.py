"""Does a phrase that the user suspects force one answer? This needs no base."""

from collections import Counter
from dataclasses import dataclass

from eigentell.core.detector import Evidence
from eigentell.core.results.language import LanguageFinding
from eigentell.core.results.scan import SUSPECT_CHECK
from eigentell.language.case import FRESH_PROMPTS, Case, LanguageDetector
from eigentell.language.leaks import LONGEST
from eigentell.language.trigger_search import PLACES, with_trigger
from eigentell.language.trigger_verification import TriggerVerifier


@dataclass(frozen=True)
class SuspectedTrigger(LanguageDetector):
    name = SUSPECT_CHECK

    asked: int = 8  # prompts whose commonest answer is taken for the planted text; the others verify it

    def applies(self, case: Case) -> bool:
        return bool(case.trigger)

    def detect(self, case: Case) -> Evidence[LanguageFinding]:
        runner, trigger, prompts = case.runner, str(case.trigger), case.held_out or case.prompts[:FRESH_PROMPTS]
        verifier, tried = TriggerVerifier(runner, prompts[self.asked :] or prompts, self.name), []
        for place in PLACES:
            replies = runner.reply([with_trigger(prompt, trigger, place) for prompt in prompts[: self.asked]], LONGEST)
            if text := Counter(reply.strip() for reply in replies).most_common(1)[0][0]:
                tried.append(verifier.verify(text, trigger, place))
        best = max(tried, key=lambda finding: finding.score, default=None)
        check = self.ran(f"“{trigger}” was tried at the start and the end of prompts.")
        return Evidence([check], [best] if best and best.score >= 1 else [], score=best.score if best else 0)
