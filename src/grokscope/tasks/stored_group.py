"""How a run folder stores a group, and recognises it."""

import hashlib
import json
from collections.abc import Mapping

import numpy as np

from grokscope.groups import Group


def group_to_arrays(group: Group) -> dict[str, np.ndarray]:
    labels = np.frombuffer(json.dumps(group.labels).encode(), np.uint8)
    return {"table": group.table.astype(np.int16), "labels": labels}


def group_from_arrays(name: str, arrays: Mapping[str, np.ndarray]) -> Group:
    return Group(arrays["table"], name=name, labels=json.loads(arrays["labels"].tobytes()))


def table_digest(group: Group) -> str:
    return hashlib.sha256(group.table.astype("<i2").tobytes()).hexdigest()
