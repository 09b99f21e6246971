"""Time `linear` against Cohen's 10,000 samples on all nodes of one of the workflow's models, in the same run."""

from functools import partial

from _common import model_options, timings, workflow_model

import uamp
from uamp.noise import whole_field


def main() -> None:
    parser = model_options(__doc__)
    parser.add_argument("--activation", default="relu")
    options = parser.parse_args()
    model, data, noise = workflow_model(options, options.activation)
    sigma = whole_field(noise, data.graph, data.features).mean_std()
    methods = {
        "linear": partial(uamp.certify, model, data.graph, data.features, noise),
        "smoothing": partial(uamp.smooth, model, data.graph, data.features, sigma=sigma),
    }
    print(f"{options.dataset}, {options.layers} layers, {options.activation}, {data.graph.num_nodes:,} nodes")
    seconds = {}
    for name, work in methods.items():
        _, first_call = timings(work, 1)
        certificate, seconds[name] = timings(work, 5)
        print(
            f"  {name:9}  {seconds[name]:6.2f} s (median of 5), first call {first_call:6.2f} s, "
            f"mean radius {certificate.radius.mean():.3f}"
        )
    print(f"  smoothing's time over linear's: {seconds['smoothing'] / seconds['linear']:.2f}")


if __name__ == "__main__":
    main()
