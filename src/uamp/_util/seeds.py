"""Seeds for the pieces of a larger job."""

import hashlib
import json


def derive_seed(seed: int, *labels: object) -> int:
    """A seed for one piece of work, which depends on its `labels` and not on what else runs."""
    digest = hashlib.sha256(json.dumps([seed, *labels]).encode()).digest()
    return int.from_bytes(digest[:4])
