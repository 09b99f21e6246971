"""Give the settings their types, and refuse those that the schema does not allow."""

import os
import re
from contextlib import suppress

import jsonschema
import yaml

FILE_KEYS = ["model", "edges", "features", "labels", "noise_std", "noise_relative", "noise_edges"]
FILE_KEYS += ["within", "within_relative", "below", "above", "truth", "nodes"]


def with_types(value, schema):
    """`--config` delivers nested values as text, and YAML reads `1e-3` as text too."""
    allowed = schema.get("type", "string")
    if isinstance(value, dict):
        known, other = schema.get("properties", {}), schema.get("additionalProperties") or {}
        return {key: with_types(item, known.get(key, other)) for key, item in value.items()}
    if allowed == "array" or (isinstance(value, list) and "items" in schema):
        items = value if isinstance(value, list) else [value]
        return [with_types(item, schema["items"]) for item in items]
    if value == "null":
        return None
    if allowed == "boolean":
        return {"true": True, "false": False}.get(str(value).lower(), value)
    if isinstance(value, (str, float)) and ("string" not in allowed or "number" in allowed or "minimum" in schema):
        with suppress(ValueError, OverflowError):
            number = float(value)
            return int(number) if number == int(number) else number
        return str(value)
    return value


def checked(settings):
    schema = yaml.safe_load((ROOT / "workflow/schemas/config.schema.yaml").read_text())
    settings = with_types(settings, schema)
    own = settings["own_datasets"] = settings["own_datasets"] or {}
    settings["shards"], settings["own_models"] = settings["shards"] or {}, settings.get("own_models") or {}
    names = schema["$defs"]["datasets"]["items"]["enum"]  # Every list of datasets shares this one.
    if isinstance(own, dict):
        theory = [name for kind in ("graph6_sets", "graph_sets") for name in schema["$defs"][kind]["items"]["enum"]]
        check_own_names(own, [*names, *theory, "theory"])
        names.extend(own)
    errors = jsonschema.Draft202012Validator(schema).iter_errors(settings)
    if error := jsonschema.exceptions.best_match(errors):
        path = [key for key in error.absolute_path if isinstance(key, str)]
        if error.validator == "additionalProperties":
            known = error.schema["properties"]
            unknown = next(str(key) for key in error.instance if key not in known)
            raise WorkflowError(f"unknown setting {'.'.join([*path, unknown])}: choose from {', '.join(known)}")
        raise WorkflowError(f"setting {'.'.join(path)}: {error.message}")
    expand_home(settings, ["mirror"])
    for name, entry in own.items():
        expand_home(entry, FILE_KEYS)
        check_own_entry(name, entry, settings)
    for name, entry in settings["own_models"].items():
        expand_home(entry, FILE_KEYS)
        expand_home(entry.get("calibration", {}), FILE_KEYS)
        on_features = [entry[key] for key in ("noise_std", "noise_relative", "noise_flip") if key in entry]
        by_input = all(isinstance(noise, dict) for noise in on_features)
        if (len(on_features) > 1 and not by_input) or not (on_features or "noise_edges" in entry or entry.get("missing")):
            raise WorkflowError(f"setting own_models.{name}: give one of noise_std, noise_relative and noise_flip")
    return settings


def expand_home(section, keys):
    """No shell sees the `~/` of a path in a config."""
    section.update({key: os.path.expanduser(section[key]) for key in keys if isinstance(section.get(key), str)})
    for by_input in (section[key] for key in keys if isinstance(section.get(key), dict)):
        expand_home(by_input, list(by_input))


def check_own_names(own, built_in):
    """A name becomes a folder of results, and a cell in the tables."""
    taken = {*built_in, "synthetic", "demo", "tables", "figures", "comparison", "logs", "benchmarks", "runs"}
    taken |= {"na", "nan", "null", "none", "true", "false", "inf", "infinity"}
    for name in own:
        if not re.fullmatch("[A-Za-z][A-Za-z0-9_-]*", str(name)) or str(name).lower() in taken:
            raise WorkflowError(
                f"setting own_datasets: the name {name!r} is taken, or is not a letter followed by letters, "
                "digits, - and _"
            )
        taken.add(name.lower())


def check_own_entry(name, entry, settings):
    where = f"setting own_datasets.{name}"
    if "noise_std" in entry and "noise_relative" in entry:
        raise WorkflowError(f"{where}: give noise_std or noise_relative, not both")
    if noise_file(entry) and entry.get("components"):
        raise WorkflowError(f"{where}: a noise file is about the features as they are, so leave out components")
    if name not in settings["datasets"] + settings["demo"]["datasets"]:
        logger.warning(f"{where} is not used: list {name} under datasets")
    elif absent := [path for path in files_of(entry) if not Path(path).is_file()]:
        raise WorkflowError(f"{where}: there is no file {Path(absent[0]).absolute()}")


def noise_file(entry):
    """A list of one file, or of none."""
    return [entry[key] for key in ("noise_std", "noise_relative") if isinstance(entry.get(key), str)]


def files_of(entry):
    given = [entry.get(key) for key in FILE_KEYS]
    given += [each for by_input in given if isinstance(by_input, dict) for each in by_input.values()]
    return [path for path in given if isinstance(path, str)]


config.update(checked(config))
