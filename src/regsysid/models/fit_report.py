"""How a model was fitted."""

from dataclasses import dataclass, field
from typing import Any, Self

from regsysid._storable import storable
from regsysid.data.record import Record


@storable
@dataclass(frozen=True, repr=False)
class FitReport:
    """What an estimator did, and what it found.

    Attributes:
        method: The kind of model, such as "ARX".
        samples: How many samples it was fitted on.
        orders: Its orders and delays, by name.
        hyperparameters: Those of its prior or kernel, by name.
        scores: Such as the loss, the evidence and the effective degrees of freedom.
        converged: Whether the search ended at a minimum.
        iterations: How many steps that search took.
        candidates: What else was tried: one row of a table each.
        notes: What was done to the data, and what was chosen and why, in sentences.
        warnings: What the data can't support, in sentences.
        outliers: The (sample, output) of each wild sample that was left out.
        findings: What tests on the record point to, such as "feedback" and "nonlinearity".
        fingerprint: Of the record, by which ``compare`` tells fitted samples from held-back ones.
    """

    method: str
    samples: int = 0
    orders: dict[str, Any] = field(default_factory=dict)
    hyperparameters: dict[str, Any] = field(default_factory=dict)
    scores: dict[str, float] = field(default_factory=dict)
    converged: bool = True
    iterations: int = 0
    candidates: tuple[dict[str, Any], ...] = ()
    notes: tuple[str, ...] = ()
    warnings: tuple[str, ...] = ()
    outliers: tuple[tuple[int, int], ...] = ()
    findings: dict[str, bool] = field(default_factory=dict)
    fingerprint: tuple[int, ...] = ()

    @classmethod
    def of(cls, record: Record, method: str, **fields: Any) -> Self:
        """A report that starts with the record's own notes, warnings and outliers."""
        for name in ("notes", "warnings", "outliers"):
            fields[name] = (*getattr(record, name), *fields.get(name, ()))
        return cls(method, **{"samples": len(record), "fingerprint": record.fingerprint, **fields})

    def __repr__(self) -> str:
        from regsysid.models import display

        return display.report_text(self)
