"""The paper's numbered tables with this run's results, as CSV, LaTeX and HTML."""

from pathlib import Path

import pandas as pd

from uamp.paper.names import ACTIVATION_NAMES, SYNTHETIC, dataset_name
from uamp.reporting.tables import short_text, write_csv, write_page, write_text

TITLES = {
    "accuracy": "Accuracy on the noiseless features",
    "moments": "Errors of the propagated moments against the sampled reference",
    "radii": "Certified radii of the correctly classified nodes",
    "bounds": "Both sides of the generalization bound, beside the trivial bound M",
}

LATEX_HEADINGS = {
    "layers": "$L$",
    "hidden": "$f_l$",
    "test_accuracy": r"$\alpha_\mathrm{test}$",
    "train_accuracy": r"$\alpha_\mathrm{train}$",
    "chance": r"$\alpha_\mathrm{rand}$",
    "mean_l2": r"$\|\Delta\mu\|_2$",
    "cov_frobenius": r"$\|\Delta\Sigma\|_F$",
    "node_cov_frobenius": r"$\|\Delta\Sigma_\mathrm{nodes}\|_F$",
    "w2": "$W_2$",
    "seconds": "$T$ (s)",
    "certified_thm1": r"$p^\mathrm{Thm1}$",
    "certified_cohen": r"$p^\mathrm{Chn}$",
    "radius_thm1": r"$\epsilon^\mathrm{Thm1}$",
    "radius_cohen": r"$\epsilon^\mathrm{Chn}$",
    "seconds_thm1": r"$T^\mathrm{Thm1}$",
    "seconds_cohen": r"$T^\mathrm{Chn}$",
    "lipschitz": r"$\bar C$",
    "lhs": "LHS",
    "rhs": "RHS",
    "C": "$C$",
    "M": "$M$",
    "spearman": r"$\rho_S$",
    "pearson": r"$\rho_P$",
    "K": "$K$",
    "chi": r"$\chi$",
}


def numbered_table(
    number: int, source: int, kind: str, summary: pd.DataFrame, paper: pd.DataFrame
) -> pd.DataFrame:
    """The rows and columns of `summary` that the paper's table `number` has, with the variant.

    `source` is `number`, except for a main-text table, which repeats the three-layer rows of table `source`.
    """
    rows = summary[summary["table"] == source]
    columns = list(paper.columns.drop("table"))
    if number != source:
        rows, columns = rows[rows["layers"] == 3], ["dataset", "layers", "lhs", "rhs", "M"]
    if "variant" in rows:
        columns.insert(columns.index("method" if kind == "radii" else "layers") + 1, "variant")
    if "protocol" in rows and rows["protocol"].nunique() > 1:
        columns.insert(columns.index("layers") + 1, "protocol")
    if kind == "moments":
        columns.insert(columns.index("w2"), "node_cov_frobenius")
    if kind == "accuracy":
        columns.append("seeds")
    return rows[columns].dropna(axis="columns", how="all")


def write_numbered_table(
    number: int, kind: str, table: pd.DataFrame, csv: Path, tex: Path, html: Path
) -> None:
    write_csv(table, csv)
    dataset = table["dataset"].iloc[0]
    shown = table.assign(dataset=table["dataset"].map(dataset_name)).replace({"activation": ACTIVATION_NAMES})
    if kind in ("moments", "radii"):
        request, shown = dataset_name(dataset), shown.drop(columns="dataset")
    else:
        request = "Synthetic data" if dataset in SYNTHETIC else "Real data"
    if kind == "accuracy":
        request, shown = f"{request}, {table['model'].iloc[0].upper()}", shown.drop(columns="model")
    caption = f"{request}: {TITLES[kind]}."
    write_page(shown, f"Table {number}. {caption}", html)
    styled = shown.rename(columns=LATEX_HEADINGS).style.hide().format(short_text, na_rep="--", escape="latex")
    body = styled.to_latex(environment="longtable", hrules=True, caption=caption, label=f"tab:uamp-{number}")
    write_text(
        "% Needs the packages booktabs and longtable.\n{\\scriptsize\\setlength{\\tabcolsep}{2.5pt}\n"
        + body
        + "}\n",
        tex,
    )
