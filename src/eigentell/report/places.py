"""Where a run's reports go, kept so that no earlier run's can be taken for them."""

from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

from eigentell.core.results.batch import BatchResult
from eigentell.io.destination import Recognised
from eigentell.io.inputs import Source
from eigentell.io.ledger import Ledgered
from eigentell.report.earlier import REPORTS, RESULT, is_report, is_sarif, result_at

ATTEMPT = "attempt/"
FILTER = "filter.safetensors"
DESCRIPTIONS = ("config.json", "preprocessor_config.json", "processor_config.json", "adapter_config.json")
REMEDIES = ("model.*", "adapter_model.safetensors", FILTER, *DESCRIPTIONS)


class ReportFolder:
    """The folder of `--out`: a result with its page, a folder for each model of a batch, and a repair's remedy."""

    def __init__(self, folder: Path, inputs: Sequence[Source] = (), force: bool = False) -> None:
        self.folder, self.earlier = folder, result_at(folder / RESULT)
        self.reports = Recognised(folder, is_report, inputs, force)
        self.remedy = Ledgered(folder, "repair", inputs, force)
        if getattr(self.earlier, "rescan", None):
            place = "" if getattr(self.earlier, "outcome", None) == "repaired" else ATTEMPT
            self.remedy.adopt(RESULT, [place + name for name in REMEDIES])

    def withdraw_reports(self, also: Iterable[str] = ()) -> None:
        """Remove the earlier result and all that was drawn from it, and any report with one of the names `also`."""
        if self.remedy.digests:  # a remedy can outlast its result, and must be known without it
            self.remedy.save_ledger()
        parts = [f"{entry.folder}/" for entry in self.earlier.models] if isinstance(self.earlier, BatchResult) else []
        self.reports.withdraw([*(place + name for place in ["", *parts] for name in REPORTS), *also])

    def check_remedy(self, names: Sequence[str]) -> None:
        """Before a repair, nobody knows whether these will go here or into `attempt/`."""
        self.remedy.check([*names, *(ATTEMPT + name for name in names)])

    def withdraw_remedy(self) -> None:
        """Unless the user has changed one of its files, which may need the others."""
        names = list(self.remedy.digests)
        if all(self.remedy.owns(name) for name in names if (self.folder / name).exists()):
            self.remedy.withdraw(names)

    def save(self, reports: Mapping[str, bytes], remedy: Mapping[str, bytes] | None = None) -> None:
        """`remedy` takes the place of the earlier one, even if it is empty. Without it, the earlier one stays."""
        self.reports.check(reports)
        if remedy is None:
            self.withdraw_reports()
        else:
            # An attempt that fell short must not have a model of the usual name beside it.
            usual = [name.removeprefix(ATTEMPT) for name in remedy if name.startswith(ATTEMPT)]
            self.remedy.vouch_for(remedy)
            self.remedy.check([*remedy, *usual])
            self.withdraw_reports()
            self.remedy.withdraw(list(self.remedy.digests))
            self.remedy.remove(usual)
            self.remedy.write(remedy)
        self.reports.write(reports)


class SarifFile(Recognised):
    """It replaces only a SARIF log of eigentell's, and so never a model that a shell's wildcard put in its place."""

    def __init__(self, path: Path, inputs: Iterable[Source] = (), force: bool = False) -> None:
        super().__init__(path.parent, is_sarif, inputs, force)
        self.name = path.name

    def save(self, log: str) -> None:
        self.write({self.name: log.encode()})
