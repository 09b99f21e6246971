"""The paper's takeaways (Section 5, the figures' captions and Appendix J.1), each as a test of the tables."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from uamp.paper.comparison.verdicts import Claim
from uamp.paper.names import ACTIVATION_NAMES, LARGE, SMALL, SYNTHETIC
from uamp.paper.tables.summary import keys_of

REAL = SMALL + LARGE
TAYLOR = ["T1", "T2-Tr", "1d-T1", "1d-T2-Tr", "1d-T2-GC"]
SECOND_ORDER = ["T2-Tr", "1d-T2-Tr", "1d-T2-GC"]
NOT_SIGMOID = ["relu", "gelu", "tanh"]
CLEARLY = 1.5  # Two times or results differ clearly if their ratio is above this.

Test = Callable[[pd.DataFrame], pd.Series]


@dataclass(frozen=True)
class Contrast:
    """For each case, apply `test` to `value` in the rows where `across` is in `first` and in `second`."""

    value: str
    across: str
    first: Sequence[object]
    second: Sequence[object]
    test: Callable[[pd.DataFrame, pd.DataFrame], pd.Series]

    def __call__(self, table: pd.DataFrame) -> pd.Series:
        cases = [key for key in [*keys_of(table), "seed"] if key not in (self.across, "protocol")]
        # A method that gave no number has lost, and must not look like one that was not run.
        wide = table.fillna({self.value: np.inf}).pivot(index=cases, columns=self.across, values=self.value)
        wide = wide.reindex(columns=[*self.first, *self.second]).dropna()
        return self.test(wide[list(self.first)], wide[list(self.second)])


def where(test: Test, **choices: Sequence[object]) -> Test:
    return lambda table: test(table[table[list(choices)].isin(choices).all(axis="columns")])


def below(first: pd.DataFrame, second: pd.DataFrame) -> pd.Series:
    return first.max(axis="columns") < second.min(axis="columns")


def above(first: pd.DataFrame, second: pd.DataFrame) -> pd.Series:
    return below(second, first)


def clearly_below(first: pd.DataFrame, second: pd.DataFrame) -> pd.Series:
    return below(CLEARLY * first, second)


def not_clearly_above(first: pd.DataFrame, second: pd.DataFrame) -> pd.Series:
    return ~clearly_below(second, first)


def similar(first: pd.DataFrame, second: pd.DataFrame) -> pd.Series:
    return not_clearly_above(first, second) & not_clearly_above(second, first)


def above_on_average(first: pd.DataFrame, second: pd.DataFrame) -> pd.Series:
    return first.mean(axis="columns") > second.mean(axis="columns")


def _looser_with_larger_constants(table: pd.DataFrame) -> pd.Series:
    pairs = table.merge(table, on="seed").query("C_x > C_y and M_x > M_y")
    return pairs["rhs_x"] > pairs["rhs_y"]


def _large_graphs_have_larger_constants(table: pd.DataFrame) -> pd.Series:
    large, small = (table[table["dataset"].isin(group)] for group in (LARGE, SMALL))
    pairs = large.merge(small, on=["layers", "seed"])
    return pairs["C_x"] > pairs["C_y"]


def _leaves_nodes_uncertified(table: pd.DataFrame) -> pd.Series:
    """Test each architecture, not each model: the paper itself has a model with every node certified."""
    cases = table.assign(synthetic=table["dataset"].isin(SYNTHETIC))
    return cases.groupby(["layers", "activation", "synthetic", "seed"])["certified_thm1"].min() < 1


def _relu_leads(value: str) -> Test:
    others = [name for name in ACTIVATION_NAMES if name != "relu"]
    return where(
        Contrast(value, "activation", ["relu"], others, above), dataset=["cora"], method=["1d-T2-GC"]
    )


_ptpe_wins = Contrast("w2", "method", ["PTPE"], TAYLOR, below)
_closure_wins = Contrast("w2", "method", ["1d-T2-GC"], ["1d-T2-Tr"], below)

MOMENTS = [
    Claim(
        "On synthetic data, PTPE is the most accurate method for ReLU, GELU and tanh.",
        "moments",
        "a model: PTPE's W2 is below every Taylor method's",
        where(_ptpe_wins, dataset=SYNTHETIC, activation=NOT_SIGMOID),
    ),
    Claim(
        "On real data, PTPE is the most accurate method for ReLU, GELU and tanh.",
        "moments",
        "a model: PTPE's W2 is below every Taylor method's",
        where(_ptpe_wins, dataset=REAL, activation=NOT_SIGMOID),
    ),
    Claim(
        "PTPE is worse than the Taylor methods for sigmoid.",
        "moments",
        "a sigmoid model: PTPE's W2 is above every Taylor method's",
        where(Contrast("w2", "method", ["PTPE"], TAYLOR, above), activation=["sigmoid"]),
        of_implementation=True,
    ),
    Claim(
        "PTPE can fail to give moments for ReLU.",
        "moments",
        "a ReLU model: PTPE's W2 is not a finite number",
        where(lambda rows: ~np.isfinite(rows["w2"]), method=["PTPE"], activation=["relu"]),
        "some",
        of_implementation=True,
    ),
    Claim(
        "A layer-wise expansion is about as accurate as the whole network's of the same order.",
        "moments",
        "a model: the W2 of 1d-T2-Tr and T2-Tr are within a factor of 1.5 (1d-T1 and T1 are one calculation)",
        Contrast("w2", "method", ["1d-T2-Tr"], ["T2-Tr"], similar),
    ),
    Claim(
        "On synthetic data, layer-wise second order matches or beats T2-Tr.",
        "moments",
        "a model: the lower W2 of 1d-T2-Tr and 1d-T2-GC is at most 1.5 times that of T2-Tr",
        where(
            Contrast("w2", "method", ["1d-T2-Tr", "1d-T2-GC"], ["T2-Tr"], not_clearly_above),
            dataset=SYNTHETIC,
        ),
    ),
    Claim(
        "On synthetic data, Gaussian closure and truncation are about as accurate.",
        "moments",
        "a model: the W2 of 1d-T2-GC and 1d-T2-Tr are within a factor of 1.5",
        where(Contrast("w2", "method", ["1d-T2-GC"], ["1d-T2-Tr"], similar), dataset=SYNTHETIC),
    ),
    Claim(
        "On synthetic data, Gaussian closure helps for tanh and GELU.",
        "moments",
        "a model: the W2 of 1d-T2-GC is below that of 1d-T2-Tr",
        where(_closure_wins, dataset=SYNTHETIC, activation=["tanh", "gelu"]),
    ),
    Claim(
        "On synthetic data, first order does badly for GELU.",
        "moments",
        "a model: T1's W2 is over 1.5 times that of every second-order Taylor method",
        where(
            Contrast("w2", "method", SECOND_ORDER, ["T1"], clearly_below),
            dataset=SYNTHETIC,
            activation=["gelu"],
        ),
    ),
    Claim(
        "On synthetic data, first order does worse for ReLU at three layers than at two.",
        "moments",
        "a dataset: T1's W2 at three layers is over 1.5 times that at two",
        where(
            Contrast("w2", "layers", [2], [3], clearly_below),
            dataset=SYNTHETIC,
            activation=["relu"],
            method=["T1"],
        ),
    ),
    Claim(
        "On real data, Gaussian closure does not consistently beat truncation.",
        "moments",
        "a model: the W2 of 1d-T2-GC is below that of 1d-T2-Tr",
        where(_closure_wins, dataset=REAL),
        "not consistently",
    ),
    Claim(
        "Errors are similar on inif and indf.",
        "moments",
        "a model and an expansion: the two W2 are within a factor of 1.5",
        where(Contrast("w2", "dataset", ["inif"], ["indf"], similar), method=[*TAYLOR, "PTPE"]),
    ),
    Claim(
        "Layer-wise expansions need less memory than whole-network ones.",
        "moments",
        "none: the tables record no memory, and here both kinds run on one engine",
        lambda rows: pd.Series([], dtype=bool),
        of_implementation=True,
    ),
    Claim(
        "Errors are considerably larger on dndf than on inif and indf.",
        "moments",
        "a model and an expansion: W2 on dndf is over 1.5 times that on both others",
        where(Contrast("w2", "dataset", ["inif", "indf"], ["dndf"], clearly_below), method=[*TAYLOR, "PTPE"]),
    ),
    Claim(
        "On the small graphs, sampling is slower than every expansion.",
        "moments",
        "a model: sampling takes over 1.5 times as long as each expansion",
        where(Contrast("seconds", "method", [*TAYLOR, "PTPE"], ["sampling"], clearly_below), dataset=SMALL),
        of_implementation=True,
    ),
    Claim(
        "On the large graphs, whole-network expansions are faster than layer-wise ones.",
        "moments",
        "a model: 1d-T2-Tr and 1d-T2-GC take over 1.5 times as long as T1 and T2-Tr",
        where(Contrast("seconds", "method", TAYLOR[:2], TAYLOR[3:], clearly_below), dataset=LARGE),
        of_implementation=True,
    ),
    Claim(
        "On the large graphs, sampling is faster than the layer-wise expansions.",
        "moments",
        "a model: each layer-wise Taylor method takes over 1.5 times as long as sampling",
        where(Contrast("seconds", "method", ["sampling"], TAYLOR[2:], clearly_below), dataset=LARGE),
        of_implementation=True,
    ),
]

RADII = [
    Claim(
        "Every architecture has nodes that Theorem 1 cannot certify.",
        "radii",
        "a depth and activation on synthetic or real data, with 1d-T2-GC: a correct node gets no radius",
        where(_leaves_nodes_uncertified, method=["1d-T2-GC"]),
        "all",
    ),
    Claim(
        "Radii tend to be larger for ReLU and GELU than for tanh and sigmoid.",
        "radii",
        "a dataset and depth, with 1d-T2-GC: the first two's mean radius is above the last two's",
        where(
            Contrast("radius_thm1", "activation", ["relu", "gelu"], ["tanh", "sigmoid"], above_on_average),
            method=["1d-T2-GC"],
        ),
    ),
    Claim(
        "On Cora, ReLU certifies the most nodes.",
        "radii",
        "a depth, with 1d-T2-GC: ReLU's share is above the other three",
        _relu_leads("certified_thm1"),
    ),
    Claim(
        "On Cora, ReLU has the largest radii.",
        "radii",
        "a depth, with 1d-T2-GC: ReLU's mean radius is above the other three",
        _relu_leads("radius_thm1"),
    ),
    Claim(
        "On Cora, the radii are similar for ReLU and GELU.",
        "radii",
        "a depth, with 1d-T2-GC: the two mean radii are within a factor of 1.5",
        where(
            Contrast("radius_thm1", "activation", ["relu"], ["gelu"], similar),
            dataset=["cora"],
            method=["1d-T2-GC"],
        ),
    ),
    Claim(
        "On real data, smoothing certifies more nodes than Theorem 1.",
        "radii",
        "a model and a source of moments: smoothing's share is the larger",
        where(lambda rows: rows["certified_cohen"] > rows["certified_thm1"], dataset=REAL),
    ),
    Claim(
        "On the small graphs, Theorem 1 is faster than smoothing with any moments.",
        "radii",
        "a model and a source of moments: smoothing takes over 1.5 times as long",
        where(lambda rows: CLEARLY * rows["seconds_thm1"] < rows["seconds_cohen"], dataset=SMALL),
        of_implementation=True,
    ),
    Claim(
        "On the large graphs, Theorem 1 with T1 is faster than smoothing.",
        "radii",
        "a model: smoothing takes over 1.5 times as long",
        where(
            lambda rows: CLEARLY * rows["seconds_thm1"] < rows["seconds_cohen"], dataset=LARGE, method=["T1"]
        ),
        of_implementation=True,
    ),
    Claim(
        "On the large graphs, Theorem 1 with other moments is slower than smoothing.",
        "radii",
        "a model, with sampling, PTPE or 1d-T2-GC: Theorem 1 takes over 1.5 times as long",
        where(
            lambda rows: rows["seconds_thm1"] > CLEARLY * rows["seconds_cohen"],
            dataset=LARGE,
            method=["sampling", "PTPE", "1d-T2-GC"],
        ),
        of_implementation=True,
    ),
]

BOUNDS = [
    Claim(
        "An SGC's outputs are close where the nodes' FCD is small.",
        "bounds",
        "a model: Pearson's and Spearman's correlation are both at least 0.5",
        lambda rows: (rows["pearson"] >= 0.5) & (rows["spearman"] >= 0.5),
    ),
    Claim(
        "Theorem 6's right side is above its left side.",
        "bounds",
        "a model: the right side is the larger",
        lambda rows: rows["lhs"] < rows["rhs"],
        "all",
    ),
    Claim(
        "Among the synthetic sets, the gap is smallest on dndf.",
        "bounds",
        "a depth: the left side on dndf is below both others",
        Contrast("lhs", "dataset", ["dndf"], ["inif", "indf"], below),
    ),
    Claim(
        "The number of layers has no strong effect on the gap.",
        "bounds",
        "a dataset: the left sides at 2 and 3 layers are within a factor of 1.5",
        Contrast("lhs", "layers", [2], [3], similar),
    ),
    Claim(
        "A larger C and M loosen the bound.",
        "bounds",
        "two models, one with the larger C and M: that one has the larger right side",
        _looser_with_larger_constants,
    ),
    Claim(
        "The large graphs give SGCs with larger constants C.",
        "bounds",
        "a large and a small graph at one depth: the large one's C is the larger",
        _large_graphs_have_larger_constants,
    ),
]

TAKEAWAYS = [*MOMENTS, *RADII, *BOUNDS]
