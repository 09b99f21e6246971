"""Give the settings their types, and refuse those that the schema does not allow."""

from contextlib import suppress

import jsonschema
import yaml


def with_types(value, schema):
    """`--config` delivers nested values as text, and YAML reads `1e-3` as text too."""
    allowed = schema.get("type", "string")
    if isinstance(value, dict):
        known = schema.get("properties", {})
        return {key: with_types(item, known.get(key, {})) for key, item in value.items()}
    if allowed == "array":
        items = value if isinstance(value, list) else [value]
        return [with_types(item, schema["items"]) for item in items]
    if value == "null":
        return None
    if isinstance(value, (str, float)) and "string" not in allowed:
        with suppress(ValueError, OverflowError):
            number = float(value)
            return int(number) if number == int(number) else number
        return str(value)
    return value


def checked(settings):
    schema = yaml.safe_load((ROOT / "workflow/schemas/config.schema.yaml").read_text())
    settings = with_types(settings, schema)
    errors = jsonschema.Draft202012Validator(schema).iter_errors(settings)
    if error := jsonschema.exceptions.best_match(errors):
        path = [key for key in error.absolute_path if isinstance(key, str)]
        if error.validator == "additionalProperties":
            known = error.schema["properties"]
            unknown = next(str(key) for key in error.instance if key not in known)
            raise WorkflowError(f"unknown setting {'.'.join([*path, unknown])}: choose from {', '.join(known)}")
        raise WorkflowError(f"setting {'.'.join(path)}: {error.message}")
    return settings


config.update(checked(config))
