"""How an entry of `own_models` becomes the files and the flags of a command."""

import glob

OWN_MODELS = config["own_models"]
LIMITS, WITHIN = ("below", "above"), ("within", "within_relative")
ON_FEATURES = ("noise_std", "noise_relative", "noise_kind", "noise_flip")
NOISES = (*ON_FEATURES, "noise_edges", "directed", "missing")
# Beside the data and the model.
TAKEN = {
    "propagate": NOISES,
    "certify": (*NOISES, *LIMITS, "certificate"),
    "report": (*NOISES, *LIMITS, *WITHIN, "certificate"),
    "range": (*ON_FEATURES, "missing", *WITHIN),
    "risk": (*NOISES, *LIMITS, "risk"),
    "explain": (*ON_FEATURES, "missing"),
    "calibrate": (*ON_FEATURES, "noise_edges", "directed", "calibration"),
    "predict": (),
}


def own_options(command, wildcards):
    entry, options = OWN_MODELS[wildcards.model], {}
    for key in ("model", "features", "edges", "labels", "undirected", "regression", "layout", *TAKEN[command]):
        if key in ("layout", "certificate", "risk", "calibration"):
            options |= entry.get(key, {})
        elif key in entry:
            options[key] = entry[key]
    left_out = ("method", "max_units") if command == "report" else ()
    return {key: value for key, value in options.items() if key not in left_out}


def own_model_files(command):
    def files(wildcards):
        paths = files_of(own_options(command, wildcards))
        # In a calibration, a star stands for each scenario.
        starred = (sorted(glob.glob(glob.escape(path).replace("[*]", "*"))) or [path] for path in paths)
        return [as_input(path) for each in starred for path in each]

    return files


def own_model_flags(command):
    def arguments(wildcards):
        words = []
        for key, value in own_options(command, wildcards).items():
            flag = f"--{key.replace('_', '-')}"
            named = {f"{name}=": each for name, each in value.items()} if isinstance(value, dict) else {"": value}
            for name, each in named.items():
                text = ",".join(map(str, each)) if isinstance(each, list) else each
                words += [flag] * each if isinstance(each, bool) else [f"{flag}={name}{text}"]
        return flags(arguments=json.dumps(words))

    return arguments


def own_calibration(wildcards):
    return [rules.calibrate_own_model.output.calibration] * ("calibration" in OWN_MODELS[wildcards.model])


def own_models_with(*keys):
    return [name for name, entry in OWN_MODELS.items() if entry.keys() & keys]
