"""The policy file: safetensors arrays and one JSON description, with a version and a checksum."""

import hashlib
import json
import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save

from knockon.data.codes import widened
from knockon.errors import InputError
from knockon.io.files import atomic_path

VERSION = 2
KEY = "knockon.policy"
"""The one metadata entry, since safetensors writes several in no fixed order: version and checksum."""
DESCRIPTION = "description"
"""The array of the JSON's bytes. Version 1 had them in the metadata, which safetensors limits to 100 MB."""
_LAYERS = {
    ".first.": ".psi0.",
    ".second.": ".psi1.",
    ".last.": ".out.",
    ".habit.": ".behaviour.",
    ".familiar.": ".novelty.",
}
_FIRST_NAMES = re.compile("|".join(map(re.escape, _LAYERS)))


def write(
    path: str | os.PathLike[str], description: dict[str, Any], arrays: Mapping[str, np.ndarray]
) -> None:
    text = np.frombuffer(json.dumps(description, allow_nan=False).encode(), np.uint8)
    packed = {name: np.ascontiguousarray(values) for name, values in arrays.items()} | {DESCRIPTION: text}
    with atomic_path(path) as temporary:
        temporary.write_bytes(save(packed, {KEY: f"{VERSION} {_checksum('', packed)}"}))


def read(path: str | os.PathLike[str]) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
    if not Path(path).is_file():
        raise InputError(f"There is no policy file {path}. `knockon learn --out FILE` writes one.")
    try:
        with safe_open(path, "numpy") as file:
            version, checksum, text = [*(file.metadata() or {})[KEY].split(" ", 2), ""][:3]
            newer = int(version) > VERSION
            arrays = {name: file.get_tensor(name) for name in ([] if newer else file.keys())}
        description = None
        if checksum == _checksum(text, arrays) and int(version) in (1, VERSION):
            description = (
                _from_version_1(text) if int(version) == 1 else json.loads(arrays.pop(DESCRIPTION).tobytes())
            )
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error}.") from None
    except (SafetensorError, KeyError, ValueError, TypeError, AttributeError, RecursionError):
        raise damaged(path) from None
    if newer:
        raise InputError(
            f"{path} has format version {version[:20]}, but the newest known is {VERSION}. Upgrade knockon."
        )
    if version == "1":
        arrays = {
            _FIRST_NAMES.sub(lambda old: _LAYERS[old[0]], name): values for name, values in arrays.items()
        }
    if not isinstance(description, dict):
        raise damaged(path)
    return description, arrays


def _from_version_1(text: str) -> Any:
    description = json.loads(text)
    space = description["space"]
    if space["type"] == "labels":
        space["labels"], space["aliases"] = list(map(_unrounded, space["labels"])), []
    return description


def _unrounded(label: Any) -> Any:
    """A label from a single-precision column, such as 0.699999988, is now read as 0.7."""
    single = isinstance(label, float) and float(np.float32(label)) == label
    return float(widened(np.array([label], np.float32))[0]) if single else label


def named(**sections: Mapping[str, Any]) -> dict[str, np.ndarray]:
    """Several sets of arrays as one, each array called `section.name`."""
    return {
        f"{prefix}.{name}": np.asarray(values)
        for prefix, arrays in sections.items()
        for name, values in arrays.items()
    }


def section(arrays: Mapping[str, np.ndarray], name: str) -> dict[str, np.ndarray]:
    """The arrays called `name.something`, under the rest of their names."""
    return {key.partition(".")[2]: values for key, values in arrays.items() if key.startswith(f"{name}.")}


def damaged(path: str | os.PathLike[str]) -> InputError:
    return InputError(
        f"{path} is damaged, or is not a knockon policy. Copy it again, or rerun `knockon learn`."
    )


def _checksum(text: str, arrays: Mapping[str, np.ndarray]) -> str:
    digest = hashlib.sha256(text.encode())
    for name, values in sorted(arrays.items()):
        digest.update(json.dumps([name, values.dtype.str, values.shape]).encode() + values.tobytes())
    return digest.hexdigest()
