"""Records in; intervals, a verdict, tables, figures and one HTML page out. Nothing here needs a model."""

from heedful.report.compare import differences
from heedful.report.findings import verdict
from heedful.report.gate import Gate
from heedful.report.intervals import Estimate
from heedful.report.page import write_report
from heedful.report.subjects import metrics
from heedful.report.summary import save
from heedful.report.terminal import print_summary

__all__ = ["Estimate", "Gate", "differences", "metrics", "print_summary", "save", "verdict", "write_report"]
