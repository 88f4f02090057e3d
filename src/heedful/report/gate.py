"""A condition on a metric that decides a command's exit status."""

import operator
import re
from collections.abc import Mapping
from dataclasses import dataclass

from heedful.errors import HeedfulError, unknown
from heedful.progress import notice
from heedful.report.glossary import METRICS
from heedful.report.intervals import Estimate

_OPERATORS = {">": operator.gt, ">=": operator.ge, "<": operator.lt, "<=": operator.le}
_EXPRESSION = re.compile(r"([^<>=]+)([<>]=?)\s*([-+]?(?:\d+(?:\.\d*)?|\.\d+)(?:[eE][-+]?\d{1,2})?)", re.ASCII)


@dataclass(frozen=True, slots=True)
class Gate:
    """`consistency>0.3` tests a metric's value; `consistency.low>0.3` and `.high` test an end of its interval."""

    metric: str
    field: str
    operator: str
    threshold: float

    @classmethod
    def parse(cls, expression: str) -> "Gate":
        match = _EXPRESSION.fullmatch(expression.strip())
        if not match:
            raise HeedfulError(
                f"Cannot read the condition {expression!r}. Write a metric, one of > >= < <= and a number, in quotes: "
                '--fail-if "consistency>0.3".'
            )
        name, threshold = match[1].strip(), float(match[3])
        metric, _, field = name.rpartition(".") if name.endswith((".low", ".high")) else (name, "", "value")
        base = metric.partition("/")[0]
        if base not in METRICS:
            raise unknown("metric", base, METRICS)
        if METRICS[base].percent and not 0 <= threshold <= 1:
            notice(f"{base} runs from 0 to 1, so {expression!r} gives the same answer for every run.")
        return cls(metric, field, match[2], threshold)

    def tripped(self, metrics: Mapping[str, Estimate]) -> bool:
        """Whether the condition holds. A gate that cannot be checked raises, and so never passes in silence."""
        if self.metric not in metrics:
            raise HeedfulError(
                f"Cannot check {str(self)!r}: this run did not measure {self.metric}. "
                f"Run the probe that does, or choose from: {', '.join(metrics) or '(none)'}."
            )
        estimate = metrics[self.metric]
        if estimate.n == 0:
            raise HeedfulError(
                f"Cannot check {str(self)!r}: no sample counted towards {self.metric}. "
                "Look in the report for unparsable replies and failed requests."
            )
        number = getattr(estimate, self.field)
        if number is None:
            raise HeedfulError(f"Cannot check {str(self)!r}: the samples give no interval. Measure more episodes.")
        return bool(_OPERATORS[self.operator](number, self.threshold))

    def __str__(self) -> str:
        return f"{self.metric}{'' if self.field == 'value' else '.' + self.field}{self.operator}{self.threshold:g}"
