from pathlib import Path

import pandas as pd
import pytest

from uamp.paper.comparison.takeaways import TAKEAWAYS
from uamp.paper.comparison.verdicts import FAILS, HOLDS, IMPLEMENTATION, UNDECIDED, judge, verdict

FOLDER = Path(__file__).parents[3] / "workflow/resources/paper"
PAPER = {kind: pd.read_csv(FOLDER / f"{kind}.csv") for kind in ("moments", "radii", "bounds")}


def judged(words, change=lambda table: table):
    (claim,) = (claim for claim in TAKEAWAYS if words in claim.text)
    ours = {claim.table: change(PAPER[claim.table].assign(seed=0))}
    return tuple(judge([claim], ours, PAPER).loc[0, ["verdict", "true", "cases"]])


@pytest.mark.parametrize(
    ("true", "cases", "extent", "expected"),
    [
        (6, 8, "most", HOLDS),
        (5, 8, "most", UNDECIDED),
        (4, 8, "most", FAILS),
        (4, 4, "most", UNDECIDED),
        (8, 8, "all", HOLDS),
        (1, 2, "all", FAILS),
        (0, 0, "all", UNDECIDED),
        (1, 2, "some", HOLDS),
        (0, 8, "some", FAILS),
        (0, 2, "some", UNDECIDED),
        (5, 8, "not consistently", HOLDS),
        (6, 8, "not consistently", FAILS),
    ],
)
def test_a_verdict_follows_from_the_counts(true, cases, extent, expected):
    assert verdict(true, cases, extent) == expected


def test_the_papers_tables_show_seven_relu_rows_without_w2_and_filled_in_they_do_not():
    assert judged("can fail") == (IMPLEMENTATION, 7, 20)
    assert judged("can fail", lambda table: table.fillna(0)) == (IMPLEMENTATION, 0, 20)


def test_a_method_without_a_number_loses_its_case():
    def missing(table):
        return table.assign(w2=table["w2"].mask(table["method"] == "PTPE"))

    assert judged("On real data, PTPE", missing) == (FAILS, 0, 42)


def test_a_fault_that_our_program_lacks_is_counted_but_does_not_fail_the_claim():
    def mended(table):
        return table.assign(w2=table["w2"].mask(table["method"] == "PTPE", 0))

    assert judged("for sigmoid", mended) == (IMPLEMENTATION, 0, 20)


def test_no_claim_fails_on_the_papers_own_tables():
    verdicts = judge(TAKEAWAYS, {kind: table.assign(seed=0) for kind, table in PAPER.items()}, PAPER)
    assert FAILS not in {*verdicts["verdict"], *verdicts["paper_verdict"]}
    assert judged("similar on inif") == (UNDECIDED, 22, 48)
    timed = verdicts[verdicts["takeaway"].str.contains("faster|slower")]
    assert timed["verdict"].tolist() == [IMPLEMENTATION] * 6


def test_an_architecture_needs_an_uncertified_node_in_one_of_its_models_and_not_in_each():
    def certified(datasets):
        return lambda table: table.assign(
            certified_thm1=table["certified_thm1"].mask(table["dataset"].isin(datasets), 1)
        )

    assert judged("Every architecture", certified(["texas"])) == (HOLDS, 16, 16)
    assert judged("Every architecture", certified(["inif", "indf", "dndf"])) == (FAILS, 8, 16)


def test_each_seed_adds_its_cases():
    def three_seeds(table):
        return pd.concat([table.assign(seed=seed) for seed in range(3)])

    # Table 12 has dndf lowest at three layers, and tied with inif at two.
    assert judged("smallest on dndf") == (UNDECIDED, 1, 2)
    assert judged("smallest on dndf", three_seeds) == (FAILS, 3, 6)


def test_a_case_that_lacks_a_method_is_not_counted():
    assert judged("On synthetic data, PTPE", lambda table: table[table["method"] != "T1"]) == (
        UNDECIDED,
        0,
        0,
    )


def test_without_results_nothing_can_be_told_and_every_claim_finds_cases_in_the_paper():
    verdicts = judge(TAKEAWAYS, {kind: table.assign(seed=0)[:0] for kind, table in PAPER.items()}, PAPER)
    assert set(verdicts["verdict"]) == {UNDECIDED, IMPLEMENTATION}
    assert ((verdicts["paper_cases"] > 0) | verdicts["takeaway"].str.contains("memory")).all()
