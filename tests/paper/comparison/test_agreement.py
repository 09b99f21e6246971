from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from uamp.paper.comparison.agreement import agreement, printed_rounding, side_by_side, within_seed_noise
from uamp.paper.figures.against_print import comparison_figure

PAPER = Path(__file__).parents[3] / "workflow/resources/paper"


@pytest.mark.parametrize(
    ("kind", "rows"), [("accuracy", 100), ("moments", 560), ("radii", 320), ("bounds", 20)]
)
def test_the_paper_shuffled_agrees_with_itself_in_every_row(kind, rows):
    paper = pd.read_csv(PAPER / f"{kind}.csv")
    comparison = side_by_side(paper.sample(frac=1, random_state=0), paper)
    found = agreement({kind: comparison})
    assert len(comparison) == rows
    assert (found["median_difference"].fillna(found["median_ratio"] - 1) == 0).all()
    assert found["within_seed_noise"].isna().all()


def test_only_the_published_variant_is_compared_and_the_ratio_is_ours_over_theirs():
    paper = pd.read_csv(PAPER / "bounds.csv")
    ours = pd.concat(
        [paper.assign(variant="corrected", lhs=0), paper.assign(variant="published", lhs=3 * paper["lhs"])]
    )
    comparison = side_by_side(ours, paper)
    assert agreement({"bounds": comparison}).query("quantity == 'lhs'")[
        "median_ratio"
    ].tolist() == pytest.approx([3] * 5)
    assert comparison["rhs_from_paper_terms"].tolist() == pytest.approx(paper["rhs"].tolist(), rel=0.005)
    points = np.concatenate(
        [line.get_xydata() for line in comparison_figure(comparison, "bounds").axes[0].lines[:-1]]
    )
    assert points[:, 1] == pytest.approx(3 * points[:, 0])


def test_seeds_give_a_mean_and_a_spread_and_rows_that_were_not_run_are_left_out():
    paper = pd.read_csv(PAPER / "accuracy.csv")
    first = paper[:2]
    ours = pd.concat([first.assign(test_accuracy=[0.9 + shift, 0.5 + shift]) for shift in (-0.02, 0, 0.02)])
    comparison = side_by_side(ours, paper)
    expected = np.array([[3, 0.9, 0.94, 0.02], [3, 0.5, 0.91, 0.02]])
    assert comparison[
        ["seeds", "test_accuracy", "test_accuracy_paper", "test_accuracy_sd"]
    ].to_numpy() == pytest.approx(expected)
    assert comparison["test_accuracy_within_seed_noise"].tolist() == [True, False]


def test_the_papers_seed_is_compared_alone_and_the_others_measure_seed_noise():
    paper = pd.read_csv(PAPER / "accuracy.csv")
    values = {"paper": 0.941, "1": 0.7, "2": 0.8, "3": 0.9}
    ours = pd.concat([paper[:1].assign(seed=seed, test_accuracy=value) for seed, value in values.items()])
    row = side_by_side(ours, paper).iloc[0]
    assert row[["test_accuracy", "test_accuracy_mean", "test_accuracy_sd"]].tolist() == pytest.approx(
        [0.941, 0.8, 0.1]
    )


def test_an_edgeless_sgc_stands_for_the_papers_and_keeps_its_label():
    paper = pd.read_csv(PAPER / "bounds.csv")
    described = paper.assign(protocol="as described", M=1)
    inferred = paper.query("dataset == 'cora'").assign(protocol="no edges (our inference)", M=2)
    comparison = side_by_side(pd.concat([described, inferred]), paper)
    assert len(comparison) == 20
    assert (
        comparison.query("M == 2")[["dataset", "protocol"]].to_numpy().tolist()
        == [["cora", "no edges (our inference)"]] * 2
    )


def test_a_changed_sign_is_compared_beside_the_unchanged_run():
    paper = pd.read_csv(PAPER / "accuracy.csv")  # An SGC has no activation, and that is one of the keys.
    squirrel = paper.query("dataset == 'squirrel' and model == 'sgc'")
    ours = [
        squirrel.assign(protocol="sign changed (our inference)"),
        paper.assign(protocol="as described", test_accuracy=2),
        squirrel.assign(protocol="no edges (our inference)", test_accuracy=3),
    ]
    comparison = side_by_side(pd.concat(ours), paper)
    changed = comparison.query("protocol != 'as described'")
    assert changed[["test_accuracy", "test_accuracy_as_described"]].to_numpy().tolist() == [
        [0.22, 2],
        [0.23, 2],
    ]
    overall = agreement({"accuracy": comparison}).query("quantity == 'test_accuracy' and datasets == 'all'")
    assert overall[["close", "close_as_described"]].to_numpy().tolist() == [[0.02, 0]]


def test_rounding_follows_the_printed_digits(tmp_path):
    (tmp_path / "printed.csv").write_text("table,w2\n6,0.10\n6,84\n6,3e-05\n6,NaN\n")
    rounding = printed_rounding(tmp_path / "printed.csv")
    assert list(rounding) == ["w2"]
    assert rounding["w2"].tolist() == pytest.approx([0.005, 0.5, 5e-6, np.nan], nan_ok=True)


def test_a_row_is_close_within_the_tolerance_and_then_within_its_noise_too():
    paper = pd.read_csv(PAPER / "bounds.csv")[:4].assign(C=100.0)
    ours = paper.assign(C=[106, 109, 112, 120], C_se=2**0.5)
    found = agreement({"bounds": side_by_side(ours, paper, paper[["C"]] / 50)})
    row = found.query("quantity == 'C'").iloc[0]
    assert row[["close", "close_given_noise", "median_noise"]].tolist() == pytest.approx([0.25, 0.75, 0.06])


def test_a_moment_errors_noise_comes_from_the_reference():
    paper = pd.read_csv(PAPER / "moments.csv")[:7]
    errors = {"reference_se_mean_l2": 1, "reference_se_node_cov_frobenius": 2}
    ours = paper.assign(seed=0, w2=[9] * 6 + [12], node_cov_frobenius=8, **errors)
    noise = side_by_side(ours, paper)[["mean_l2_noise", "w2_noise"]].to_numpy()
    assert noise == pytest.approx(np.tile([2**0.5, 3 * 2**0.5], (7, 1)))


def test_one_more_seed_is_within_seed_noise_19_times_in_20():
    draws = pd.DataFrame(np.random.default_rng(0).normal(size=(20_000, 6)))
    ours, another = draws[[0, 1, 2, 3, 4]], draws[5]
    within = within_seed_noise(ours.mean(axis=1) - another, ours.std(axis=1), ours.count(axis=1))
    assert within.mean() == pytest.approx(0.95, abs=0.006)


def test_a_run_with_none_of_the_papers_rows_gives_empty_comparisons():
    paper = pd.read_csv(PAPER / "bounds.csv")
    comparison = side_by_side(paper.assign(dataset="toy"), paper)
    assert comparison.empty
    assert agreement({"bounds": comparison}).empty
    assert not any(axes.lines[:-1] for axes in comparison_figure(comparison, "bounds").axes)
