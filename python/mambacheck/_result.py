"""A verdict, as the executable reported it."""

import json
import tempfile
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from mambacheck._command import FilePath, run


@dataclass(frozen=True)
class Record:
    """One case or file. `fields` has all that docs/reports.md lists, and printing explains it."""

    id: str
    verdict: str  # pass, fail, inconclusive or skipped
    ratio: float | None  # the error over its limit
    fields: dict[str, Any] = field(repr=False)

    def __str__(self) -> str:
        return str(self.fields["text"]).rstrip()


class Result:
    """Prints as the command's report. `report` is its JSON."""

    def __init__(self, text: str, report: dict[str, Any]) -> None:
        self._text = text.rstrip()
        self.report = report
        self.records = [Record(r["id"], r["verdict"], r["ratio"], r) for r in report["records"]]
        self.passed, self.failed, self.inconclusive, self.skipped = (
            [record for record in self.records if record.verdict == verdict]
            for verdict in ("pass", "fail", "inconclusive", "skipped")
        )

    @property
    def ok(self) -> bool:
        """Something passed, and nothing failed."""
        return bool(self.passed) and not self.failed

    def assert_ok(self) -> None:
        __tracebackhide__ = True
        if not self.ok:
            why = f"{len(self.failed)} failed" if self.failed else "nothing could be judged"
            raise AssertionError(f"mambacheck: {why}\n{self}")

    def __bool__(self) -> bool:
        return self.ok

    def __repr__(self) -> str:
        return self._text


def judged(
    command: str,
    arguments: Sequence[FilePath],
    *,
    share: Sequence[int] = (),
    meanwhile: Callable[[], None] = lambda: None,
) -> Result:
    with tempfile.TemporaryDirectory(prefix="mambacheck-") as folder:
        report = Path(folder, "report.json")
        text = run([command, "--json", report, *arguments], share=share, meanwhile=meanwhile)
        return Result(text, json.loads(report.read_bytes()))
