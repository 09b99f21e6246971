"""The page that says what the experiments found."""

import pandas as pd

from uamp.reporting.tables import markdown

PAGE = """# The lecture's theory: results

`snakemake theory` wrote these files, with the settings in [config.json](config.json). The manual's page
Theory has the methods and explains the columns.

## Which graphs are told apart

The pairs that are not told apart. The tests run until stable. The models have random weights, constant
inputs and {rounds:g} rounds of messages. [separation.csv](separation.csv) has each number of rounds, and
degrees as inputs.

{separation}

- Lemma 2 **{lemma}**: of {models} models, {beyond} told apart a pair that 1-WL does not.
- Theorem 3 asks for injective layers, and random ones need not be. GINs that reach 1-WL on every dataset:
  **{reached}**. Those that fall short: {short}.

![separation](separation.png)

## GIN's accuracy

In percent, as the mean and standard deviation over the folds ([gin.csv](gin.csv),
[gin-curves.csv](gin-curves.csv)). The published protocol lets the test folds choose the epoch, which
flatters it.

{gin}

![gin](gin.png)

## Generalization bounds

**{vacuous} of the {bounds} bounds are vacuous**: they allow an error of 1 or more. The smallest gap that
one allows is 10^{least:.1f}, or 10^{least_mlp:.1f} in the MLP case. The measured gaps between test and
training error lie between {low:.2f} and {high:.2f}. Below are the medians over the datasets;
[margin-bounds.csv](margin-bounds.csv) has each model.

{depths}

![bounds-gcn](bounds-gcn.png)

![bounds-mpgnn](bounds-mpgnn.png)

## PAC-Bayes against Rademacher

The lecture says that its bound is the tighter one. That **{tighter}**: the PAC-Bayes term is the smaller for
{wins} of {mpgnns} MPGNNs. With the literal product of each row of the lecture's table, it is for {literal}.
These terms are orders of growth without constants, so they do not compare the bounds' values.

{orders}

![orders](orders.png)

## Perturbed weights

The largest move of the logits that was found is {gcn_move:.2g} of Lemma 3.1's bound, and {mpgnn_move:.2g}
of Lemma 3.3's.

![perturbations](perturbations.png)
"""


def theory_page(separation: pd.DataFrame, gin: pd.DataFrame, bounds: pd.DataFrame) -> str:
    moves = (bounds["adversarial_move"] / bounds["perturbation_bound"]).groupby(bounds["model"]).max()
    depths = bounds.groupby(["model", "layers"])[
        ["log10_gap", "log10_mlp_gap", "margin_loss", "measured_gap"]
    ]
    return PAGE.format(
        **_separation(separation),
        gin=markdown(_accuracies(gin)),
        vacuous=bounds["vacuous"].sum(),
        bounds=len(bounds),
        least=bounds["log10_gap"].min(),
        least_mlp=bounds["log10_mlp_gap"].min(),
        low=bounds["measured_gap"].min(),
        high=bounds["measured_gap"].max(),
        depths=markdown(depths.median().reset_index()),
        **_orders(bounds[bounds["model"] == "mpgnn"]),
        gcn_move=moves["gcn"],
        mpgnn_move=moves["mpgnn"],
    )


def _separation(table: pd.DataFrame) -> dict[str, object]:
    rounds, models = table["rounds"].max(), table.dropna(subset="draw")
    deepest = models[(models["rounds"] == rounds) & (models["inputs"] == "constant")]
    shown = pd.concat([table[table["rounds"].isna()], deepest])
    counts = shown.pivot_table("not_separated", "method", "dataset", aggfunc="max", sort=False)
    counts = pd.concat([table.groupby("dataset", sort=False)[["pairs"]].first().T, counts])
    gins = deepest[deepest["method"].str.startswith("gin")]
    reached = gins.eval("not_separated == left_by_1wl").groupby(gins["method"]).all()
    beyond = (models["beyond_1wl"] > 0).sum()
    return {
        "rounds": rounds,
        "separation": markdown(counts.map("{:,.0f}".format).reset_index(names="")),
        "lemma": "does not hold" if beyond else "holds",
        "models": len(models),
        "beyond": beyond,
        "reached": ", ".join(reached.index[reached]) or "none",
        "short": ", ".join(reached.index[~reached]) or "none",
    }


def _accuracies(gin: pd.DataFrame) -> pd.DataFrame:
    def spread(mean: pd.Series, std: pd.Series) -> pd.Series:
        return ((100 * mean).map("{:.1f} ± ".format) + (100 * std).map("{:.1f}".format)).where(mean.notna())

    ours, fair = (gin[gin["protocol"] == name].set_index("dataset") for name in ("published", "validated"))
    close = (ours["accuracy"] - ours["published"]).abs() <= ours["published_std"]
    columns = {
        "Xu et al.": spread(ours["published"], ours["published_std"]),
        "here, by their protocol": spread(ours["accuracy"], ours["std"]),
        "within their deviation": close.map({True: "yes", False: "no"}).where(ours["published"].notna()),
        "epoch chosen by a validation fold": spread(fair["accuracy"], fair["std"]),
    }
    return pd.DataFrame(columns).reset_index()


def _orders(mpgnns: pd.DataFrame) -> dict[str, object]:
    smaller = mpgnns["log10_pac_bayes_order"] < mpgnns["log10_rademacher_order"]
    medians = mpgnns.filter(like="_order").groupby(mpgnns["layers"]).median()
    wins = smaller.groupby(mpgnns["layers"]).agg(lambda own: f"{own.sum()} of {len(own)}")
    return {
        "tighter": "holds" if smaller.all() else "holds only in part" if smaller.any() else "does not hold",
        "wins": smaller.sum(),
        "literal": (mpgnns["log10_literal_ratio"] < 0).sum(),
        "mpgnns": len(smaller),
        "orders": markdown(medians.assign(**{"PAC-Bayes is smaller": wins}).reset_index()),
    }
