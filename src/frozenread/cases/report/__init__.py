"""The PDF report of a case."""

from frozenread.cases.report.content import write_report

__all__ = ["write_report"]
