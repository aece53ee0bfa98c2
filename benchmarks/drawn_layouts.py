"""Draws the layout changes that models need, on tensors of 1 to 64 MiB."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeVar

import numpy as np

Random = np.random.Generator
T = TypeVar("T")

CHANNELS = (24, 48, 64, 80, 128, 192, 256, 320, 512, 768, 1024, 2048)
IMAGE_SIDES = (7, 13, 14, 19, 28, 38, 56)
MODEL_WIDTHS = (577, 768, 1024, 1536, 2560, 4096, 5120, 13824)


@dataclass(kw_only=True)
class Change:
    """From a plain format to a blocked one. The options are keywords of npuref.convert."""

    plain: str
    blocked: str
    shape: tuple[int, ...]
    dtype: str
    options: dict[str, Any] = field(default_factory=dict)


def one_of(rng: Random, choices: Sequence[T]) -> T:
    return choices[int(rng.integers(len(choices)))]


def any_type(rng: Random) -> str:
    return one_of(rng, ("float16", "float16", "float32", "int8"))


def how_many(rng: Random, dtype: str, *part: int) -> int:
    """How many parts of that shape make a tensor of a drawn size."""
    return math.ceil(2 ** rng.uniform(20, 26) / np.dtype(dtype).itemsize / math.prod(part))


def activation(rng: Random, plain: str) -> Change:
    dtype = any_type(rng)
    is_picture = rng.random() < 0.1
    channels = 3 if is_picture else one_of(rng, CHANNELS)
    side = one_of(rng, (224, 299) if is_picture else IMAGE_SIDES)
    extents = {"C": channels, "H": side, "W": side}
    extents["N"] = how_many(rng, dtype, max(channels, 16), side, side)
    return Change(
        plain=plain, blocked="NC1HWC0", shape=tuple(extents[axis] for axis in plain), dtype=dtype
    )


def dense_filter(rng: Random) -> Change:
    dtype = any_type(rng)
    side = one_of(rng, (1, 1, 3, 3, 3, 5, 7))
    one_output = (one_of(rng, CHANNELS[2:]), side, side)
    outputs = min(max(how_many(rng, dtype, *one_output), 32), 4096)
    return Change(plain="NCHW", blocked="FRACTAL_Z", shape=(outputs, *one_output), dtype=dtype)


def matrix(rng: Random) -> Change:
    dtype = any_type(rng)
    width = one_of(rng, MODEL_WIDTHS)
    blocked = one_of(rng, ("FRACTAL_NZ", "FRACTAL_NZ", "FRACTAL_ZN"))
    return Change(
        plain="ND", blocked=blocked, shape=(how_many(rng, dtype, width), width), dtype=dtype
    )


def grouped_filter(rng: Random) -> Change:
    outputs = one_of(rng, (512, 1024, 2048))
    groups = one_of(rng, (32, outputs))
    side = one_of(rng, (3, 5))
    shape = (outputs, outputs // groups, side, side)
    return Change(
        plain="NCHW", blocked="FRACTAL_Z", shape=shape, dtype="float16", options={"groups": groups}
    )


def video(rng: Random) -> Change:
    dtype = any_type(rng)
    side = one_of(rng, IMAGE_SIDES[2:])
    clip = (one_of(rng, CHANNELS[:6]), 8, side, side)
    return Change(
        plain="NCDHW", blocked="NDC1HWC0", shape=(how_many(rng, dtype, *clip), *clip), dtype=dtype
    )


def narrowed_matrix(rng: Random) -> Change:
    width = one_of(rng, MODEL_WIDTHS)
    shape = (how_many(rng, "float32", width), width)
    cast = one_of(rng, ("float16", "bfloat16"))
    return Change(
        plain="ND", blocked="FRACTAL_NZ", shape=shape, dtype="float32", options={"cast": cast}
    )


Kinds = Sequence[Callable[[Random], Change]]
COMMON_KINDS: Kinds = (
    lambda rng: activation(rng, "NCHW"),
    lambda rng: activation(rng, "NHWC"),
    dense_filter,
    matrix,
)
RARER_KINDS: Kinds = (grouped_filter, video, narrowed_matrix)
