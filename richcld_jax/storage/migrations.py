"""Bringing what runs of format 1 stored to the present format. Their decoders and policies need no change."""

import re
from collections.abc import Mapping
from typing import Any

import numpy as np

# Settings that older records lack, with the value at which those runs were made.
LATER_SETTINGS = {"mixed_precision": False, "policy": "medium", "camera": 0}
# Arrays that older states lack. Zeros say of each that it is not known.
LATER_ARRAYS = re.compile(r"(.*/)?(discriminators/fingerprint|greedy/trials)")


def migrated(arrays: Mapping[str, np.ndarray], template: Mapping[str, Any]) -> dict[str, np.ndarray]:
    """The arrays of a training state, by name, with those that `template` has gained since they were saved."""
    result = dict(arrays)
    for name, like in template.items():
        own, is_member, _ = name.partition("discriminators/members/")
        if name not in arrays and LATER_ARRAYS.fullmatch(name):
            result[name] = np.zeros(like.shape, like.dtype)
        elif is_member and f"{own}discriminators/columns" in arrays:
            # Targets were cached though frames were shifted. Their networks are gone, so the set fills again.
            result[name], result[f"{own}count"] = np.zeros(like.shape, like.dtype), 0 * arrays[f"{own}count"]
        elif name.endswith("heads/moments/count") and name in arrays and arrays[name].ndim < like.ndim:
            # The heads shared one count of Adam's steps.
            result[name] = np.broadcast_to(arrays[name][..., None], like.shape)
    return result
