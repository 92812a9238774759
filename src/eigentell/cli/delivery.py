"""The files of `--out` and `--sarif`, from before the work starts until its result is written."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from eigentell.core.errors import InputError, describe_error
from eigentell.io.destination import check_apart
from eigentell.io.inputs import Inputs, Source
from eigentell.report.earlier import PAGE, RESULT
from eigentell.report.places import ReportFolder, SarifFile
from eigentell.report.sarif import failure_sarif, render_sarif

UNFINISHED = "The scan has not finished: it is still running, or it was stopped."


@dataclass
class Delivery:
    out: Path | None
    sarif: Path | None
    inputs: Sequence[Source]
    force: bool
    reports: Sequence[str]  # the files in `out`
    others: Sequence[Path]  # outputs elsewhere

    @property
    def folder(self) -> ReportFolder | None:
        return ReportFolder(self.out, self.inputs, self.force) if self.out else None

    def prepare(self) -> None:
        """Refuse bad outputs, and withdraw the earlier ones now, since a process that is killed cannot do so later."""
        folder = self.folder
        try:
            self.check()
        except InputError:
            # No work began, so the earlier result may stay, unless it would read as this run's pass.
            if folder and getattr(folder.earlier, "verdict", None) == "nothing-found":
                folder.withdraw_reports()
            raise
        if folder:
            folder.withdraw_reports(self.reports)

    def check(self, *more_inputs: Source) -> None:
        """`more_inputs` are those that only loading reveals, such as the file that holds an ONNX model's weights."""
        # A model's folder is an input already, and the list of its files can include this run's own SARIF.
        named = Inputs(self.inputs)
        self.inputs = [*self.inputs, *(one for one in more_inputs if one and not named.names(Path(one).parent))]
        self._check_apart()
        if self.sarif:
            SarifFile(self.sarif, self.inputs, self.force).check([self.sarif.name])
        if folder := self.folder:
            folder.reports.check(self.reports)

    def say_not_cleared(self, subjects: Sequence[str | Path], reason: str) -> None:
        """Only a result is worth a user's file, so this is never forced. `check` reports what it passes over."""
        if self.sarif:
            with suppress(InputError):
                self._check_apart()
                SarifFile(self.sarif, self.inputs).save(failure_sarif(subjects, reason))

    def __call__(self, result: Any) -> Path | None:
        """Write the result, and return its page."""
        from eigentell.report.folder import inputs_of, save_into  # pages need Matplotlib, which is slow to import

        self.check(*inputs_of(result))
        page = save_into(folder, result) if (folder := self.folder) else None
        if self.sarif:
            SarifFile(self.sarif, self.inputs, self.force).save(render_sarif(result))
        return page

    def _check_apart(self) -> None:
        in_folder = [self.out / name for name in self.reports] if self.out else []
        check_apart([*in_folder, *self.others, *filter(None, [self.sarif])])


@contextmanager
def delivering(
    out: Path | None,
    inputs: Sequence[Source],
    force: bool,
    *,
    reports: Sequence[str] = (),
    sarif: Path | None = None,
    subjects: Sequence[str | Path] = (),
    others: Sequence[Path] = (),
) -> Iterator[Delivery]:
    """Call what it yields with the result. Until then `out` holds no result, and `sarif` clears no subject."""
    delivery = Delivery(out, sarif, inputs, force, [RESULT, PAGE, *reports], others)
    delivery.say_not_cleared(subjects, UNFINISHED)
    try:
        delivery.prepare()
        yield delivery
    except Exception as error:
        delivery.say_not_cleared(subjects, describe_error(error))
        raise
