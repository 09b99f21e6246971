"""Whether a claim holds, from whether it is true in each of its cases."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import Literal

import pandas as pd

from uamp.paper.comparison.agreement import published_variant

HOLDS, FAILS, UNDECIDED = "holds", "does not hold", "cannot tell"
IMPLEMENTATION = "about an implementation"
FEWEST_CASES = 5  # With fewer, a coin gives a unanimous answer more than one time in twenty.

Extent = Literal["all", "most", "some", "not consistently"]


@dataclass(frozen=True)
class Claim:
    text: str
    table: str
    case: str
    """What one case is, and when it counts as true."""
    outcomes: Callable[[pd.DataFrame], pd.Series]
    extent: Extent = "most"
    of_implementation: bool = False
    """Whether the claim is about the authors' program, which another can neither confirm nor refute."""


def verdict(true: int, cases: int, extent: Extent) -> str:
    """`most` holds from three quarters of the cases up, and fails from a half down."""
    if extent == "all" and true < cases:
        return FAILS
    if extent == "some" and true > 0:
        return HOLDS
    if cases < FEWEST_CASES:
        return UNDECIDED
    if extent == "not consistently":
        return HOLDS if true < 0.75 * cases else FAILS
    if true >= 0.75 * cases:
        return HOLDS
    return FAILS if true <= 0.5 * cases else UNDECIDED


def judge(
    claims: Iterable[Claim], ours: Mapping[str, pd.DataFrame], paper: Mapping[str, pd.DataFrame]
) -> pd.DataFrame:
    """Each claim's verdict on this run's rows, one for each seed, and by the same test on the paper's own."""
    return pd.DataFrame(
        _judged(claim, published_variant(ours[claim.table]), paper[claim.table].assign(seed=0))
        for claim in claims
    )


def at_a_glance(verdicts: pd.DataFrame, emphasis: str = "{}") -> pd.DataFrame:
    """The verdicts of `judge`, each with its count in one cell."""
    return pd.DataFrame(
        {
            "takeaway": row.takeaway,
            "here": f"{emphasis.format(row.verdict)}, {row.true}/{row.cases}",
            "in the paper's own tables": f"{row.paper_verdict}, {row.paper_true}/{row.paper_cases}",
        }
        for row in verdicts.itertuples()
    )


def _judged(claim: Claim, ours: pd.DataFrame, paper: pd.DataFrame) -> dict[str, str | int]:
    row = {"takeaway": claim.text, **_tally(claim, ours, ""), **_tally(claim, paper, "paper_")}
    if row["paper_verdict"] == FAILS:
        # The authors drew the claim from these tables, so the test is stricter than what they meant.
        row |= {column: UNDECIDED for column in ("verdict", "paper_verdict") if row[column] == FAILS}
    if claim.of_implementation:
        row["verdict"] = IMPLEMENTATION
    return row | {"claimed_for": claim.extent, "case": claim.case}


def _tally(claim: Claim, table: pd.DataFrame, prefix: str) -> dict[str, str | int]:
    outcomes = claim.outcomes(table)
    true, cases = int(outcomes.sum()), len(outcomes)
    return {
        f"{prefix}verdict": verdict(true, cases, claim.extent),
        f"{prefix}true": true,
        f"{prefix}cases": cases,
    }
