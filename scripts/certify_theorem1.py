"""Evaluate Theorem 1 on stored moments."""

from dataclasses import replace
from pathlib import Path

from _job import run, timed
from uamp.artifacts import load_record, make_record, save_arrays
from uamp.certificates.contest import Contest
from uamp.certificates.lipschitz import lipschitz_constant
from uamp.certificates.margins import Margins, global_steepness
from uamp.data.dataset import load_dataset
from uamp.models.files import read_model
from uamp.moments.result import load_moments
from uamp.paper.radii import published_lipschitz, theorem1_errors


def main(dataset: Path, model: Path, moments: Path, delta: float, out: Path) -> None:
    data, (gcn, about), stored = load_dataset(dataset), read_model(model), load_moments(moments)
    lipschitz, seconds = timed(lipschitz_constant, gcn, data.graph)
    margins = Margins.of(stored, Contest(gcn(data.graph, data.features)), global_steepness(lipschitz))
    printed = published_lipschitz(gcn, lipschitz)
    published = replace(margins, steepness=global_steepness(printed))
    variants, correct = {"published": published, "corrected": margins}, margins.label == data.labels
    record = make_record(
        {"method": stored.method, "delta": delta, "seed": about["seed"]},
        model=about["model"],
        guarantee="estimate",
        lipschitz=lipschitz,
        published_lipschitz=printed,
        standard_errors={name: theorem1_errors(each, delta, correct) for name, each in variants.items()},
        seconds=seconds + load_record(moments)["seconds"],
    )
    arrays = {
        "label": margins.label,
        "true_label": data.labels,
        "radius": margins.radius(delta),
        "published_radius": published.radius(delta),
        "negative_variance": margins.negative_variance,
    }
    save_arrays(out, record, arrays)


if __name__ == "__main__":
    run(main)
