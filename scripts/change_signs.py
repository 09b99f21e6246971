"""Store a model as it acts on features whose signs changed after its training."""

from pathlib import Path

from _job import run
from uamp.io.models.files import read_model, write_model
from uamp.models.architectures.layers import Network
from uamp.paper.models.setup import SIGN_CHANGED, after_sign_change


def main(model: Path, signs: str, out: Path) -> None:
    network, record = read_model(model)
    assert isinstance(network, Network)
    record["model"]["protocol"] = SIGN_CHANGED
    write_model(after_sign_change(network, signs), out, record)


if __name__ == "__main__":
    run(main)
