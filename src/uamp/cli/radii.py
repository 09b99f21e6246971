"""What the commands with radii print and plot."""

from argparse import Namespace

import numpy as np
import pandas as pd
from jaxtyping import Float

from uamp.certificates.certificate import Certificate
from uamp.cli import summary
from uamp.cli.problem import Problem
from uamp.reporting.node_tables import norm_name

Radii = Float[np.ndarray, " nodes"]


def show_certificate(
    table: pd.DataFrame,
    certificate: Certificate,
    problem: Problem,
    options: Namespace,
    *,
    by_vote: bool = False,
) -> None:
    norm = norm_name(certificate.norm)
    claim = f"{certificate.method} ({certificate.guarantee}), delta {certificate.delta:g}, {norm} norm"
    summary.show("certificate", claim)
    of_labelled = _show_radii(table, counted=certificate.norm == 0, by_vote=by_vote)
    if options.plot:
        from uamp.reporting.canvas import save_picture
        from uamp.reporting.node_figures import radii_figure

        title = f"Radii by {claim}\n{problem.noise_in_words}"
        save_picture(
            radii_figure(table["radius"].to_numpy(), of_labelled, title, norm, certificate.row_kind),
            options.plot,
        )
    summary.show_written(options.out, options.plot)


def quartiles(radii: Radii) -> tuple[Float[np.ndarray, " quartiles"], str]:
    sizes = np.quantile(radii, [0.25, 0.5, 0.75], method="lower") if len(radii) else np.zeros(0)
    return sizes, f", with the quartiles {', '.join(f'{size:.3g}' for size in sizes)}" * bool(len(sizes))


def _show_radii(table: pd.DataFrame, *, counted: bool, by_vote: bool) -> Radii:
    """Returns the radii of the nodes that have a true label, with 0 where the model is wrong."""
    radii = table["radius"].to_numpy()
    positive = radii[radii > 0]
    sizes, in_words = quartiles(positive)
    summary.show("radii", f"positive for {summary.share(len(positive), len(radii))}{in_words}")
    if "true_label" not in table:
        return np.zeros(0)
    right = summary.show_accuracy(table, "by the vote" if by_vote else "without noise")
    of_labelled = np.where(right, radii[right.index], 0)
    steps = sorted({1.0 * counted, *(float(f"{size:.2g}") for size in sizes if np.isfinite(size))})
    certified = ", ".join(
        f"{np.mean(of_labelled > max(0, size - counted / 2)):.1%} at {size:g}" for size in steps
    )
    summary.show("certified", f"accuracy by radius: {certified}")
    return of_labelled
