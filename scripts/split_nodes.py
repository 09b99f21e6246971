"""Draw a dataset's training nodes."""

from pathlib import Path

from _job import run
from uamp._util.seeds import derive_seed
from uamp.datasets.splits import random_split
from uamp.io.artifacts import make_record, save_arrays
from uamp.io.stored_data import load_dataset
from uamp.paper.models.setup import PAPER, parse_seed


def main(dataset: Path, family: str, training_share: float, seed: str, out: Path) -> None:
    num_nodes = load_dataset(dataset).graph.num_nodes
    record = make_record({"training_share": training_share, "seed": parse_seed(seed)})
    if seed == PAPER:
        from uamp.paper.models.streams import paper_split, second_draw_size  # Late, because it loads JAX.

        training = paper_split(num_nodes, training_share)
        if family != "synthetic":
            record["second_draw_size"] = second_draw_size(training)
    else:
        training = random_split(num_nodes, training_share, seed=derive_seed(int(seed), "split", family))
    save_arrays(out, record, {"training": training})


if __name__ == "__main__":
    run(main)
