"""Give a synthetic dataset its noise."""

from pathlib import Path

from _job import run
from uamp.datasets.synthetic import synthetic_noise
from uamp.io.artifacts import make_record
from uamp.io.stored_data import load_dataset, save_noise


def main(dataset: Path, sigma: float, rho: float, gamma: float, out: Path) -> None:
    settings = {"sigma": sigma, "rho": rho, "gamma": gamma}
    noise = synthetic_noise(load_dataset(dataset).features.shape[1], **settings)
    save_noise(noise, out, make_record(settings))


if __name__ == "__main__":
    run(main)
