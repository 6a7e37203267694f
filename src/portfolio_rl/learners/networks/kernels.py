"""Compiled forward and backward passes of small ReLU networks with two hidden layers.

A network's weights are three matrices in a row, each [input, output] with the biases as its last
input: (inputs + 1) × width, (width + 1) × width and (width + 1) × 1. A batch goes through in blocks
of `LANES` samples. A block's workspace has one row of lanes per unit, at the offsets of `_rows`.
"""

from collections.abc import Sequence

import numpy as np

from portfolio_rl.arrays import Floats
from portfolio_rl.checks import Rule
from portfolio_rl.compiled import compiled, inlined
from portfolio_rl.learners.networks.lanes import (
    LANES,
    Lanes,
    Pointer,
    at,
    fma,
    gate,
    load,
    relu,
    repeat,
    store,
    total,
)

ZERO, ONE = np.float32(0), np.float32(1)
_CACHE_LINE = 64  # bytes
_WIDEST_VECTOR = 32  # the most lanes on any processor, so that shapes are the same on all

BATCH = Rule("a multiple of 32, above 0", lambda n: n > 0 and n % _WIDEST_VECTOR == 0, int)
WIDTH = Rule("a multiple of 4, from 4 to 256", lambda n: 0 < n <= 256 and n % 4 == 0, int)


def matrix_shapes(inputs: int, width: int) -> list[tuple[int, int]]:
    return [(inputs + 1, width), (width + 1, width), (width + 1, 1)]


def last_matrix(inputs: int, width: int) -> int:
    """Where the output's weights start."""
    return (inputs + width + 2) * width


def pack(matrices: Sequence[Floats]) -> Floats:
    """One agent's weights as the kernels read them.

    The zeros at the end are room for whole vectors. They also keep torch off its scalar code, which
    rounds differently and would make an agent's bits depend on its place in the population.
    """
    flat = np.concatenate([matrix.ravel() for matrix in matrices], dtype=np.float32)
    return np.pad(flat, (0, _WIDEST_VECTOR + -flat.size % _WIDEST_VECTOR))


def unpack(flat: Floats, inputs: int, width: int) -> tuple[Floats, Floats, Floats]:
    """One agent's three matrices, as copies."""
    shapes = matrix_shapes(inputs, width)
    ends = np.cumsum([rows * columns for rows, columns in shapes])
    first, second, third, _ = np.split(flat.copy(), ends)
    return first.reshape(shapes[0]), second.reshape(shapes[1]), third.reshape(shapes[2])


def aligned_zeros(size: int, dtype: type = np.float32) -> Floats:
    """Zeros that start on a cache line."""
    array: Floats = np.zeros(size + _CACHE_LINE, dtype)
    start = -array.ctypes.data % _CACHE_LINE // array.itemsize
    return array[start : start + size]


def _row_count(inputs: int, width: int) -> int:
    """The inputs, the rows that `_rows` lists, and one for the loss's slope at the output."""
    return inputs + 4 * width + 4


def workspace(inputs: int, width: int, batch: int = LANES) -> Floats:
    return aligned_zeros(_row_count(inputs, width) * batch)


_compiled_row_count, _compiled_last_matrix = inlined(_row_count), inlined(last_matrix)


@inlined
def _rows(work: Pointer, inputs: int, width: int) -> tuple[Pointer, ...]:
    """After the inputs: both layers' activations, then the loss's slopes at both layers.

    The inputs and each layer's activations end with a row of ones, for the biases.
    """
    first = at(work, (inputs + 1) * LANES)
    second = at(first, (width + 1) * LANES)
    first_slope = at(second, (width + 1) * LANES)
    return first, second, first_slope, at(first_slope, width * LANES)


@inlined
def _matrices(weights: Pointer, inputs: int, width: int) -> tuple[Pointer, Pointer]:
    """Where the second and third matrices start."""
    return at(weights, (inputs + 1) * width), at(weights, _compiled_last_matrix(inputs, width))


@inlined
def _mix(numbers: Pointer, rows: Pointer, count: int, stride: int) -> Lanes:
    """Σ numbers[i]·rows[i], for rows that are `stride` apart."""
    mixed = repeat(ZERO)
    for i in range(count):
        mixed = fma(repeat(numbers[i]), load(at(rows, i * stride)), mixed)
    return mixed


@inlined
def _mix_four(
    matrix: Pointer, down: int, across: int, rows: Pointer, count: int
) -> tuple[Lanes, ...]:
    """Four mixes of the same rows, which is enough work to keep the multipliers busy."""
    a = b = c = d = repeat(ZERO)
    for i in range(count):
        row, numbers = load(at(rows, i * LANES)), at(matrix, i * down)
        a = fma(repeat(numbers[0]), row, a)
        b = fma(repeat(numbers[across]), row, b)
        c = fma(repeat(numbers[2 * across]), row, c)
        d = fma(repeat(numbers[3 * across]), row, d)
    return a, b, c, d


@inlined
def _layer(matrix: Pointer, source: Pointer, inputs: int, target: Pointer, width: int) -> None:
    store(at(source, inputs * LANES), repeat(ONE))
    for j in range(0, width, 4):
        sums = _mix_four(at(matrix, j), width, 1, source, inputs + 1)
        for k in range(4):
            store(at(target, (j + k) * LANES), relu(sums[k]))


@inlined
def block_forward(weights: Pointer, inputs: int, width: int, work: Pointer) -> Lanes:
    """The outputs of one block, whose inputs are the first rows of `work`."""
    first, second, _, _ = _rows(work, inputs, width)
    middle, last = _matrices(weights, inputs, width)
    _layer(weights, work, inputs, first, width)
    _layer(middle, first, width, second, width)
    store(at(second, width * LANES), repeat(ONE))
    return _mix(last, second, width + 1, LANES)


@inlined
def single_forward(weights: Pointer, inputs: int, width: int, work: Pointer) -> np.float32:
    """The output for one sample, the first numbers of `work`. Here the lanes span the units."""
    first, second, _, _ = _rows(work, inputs, width)
    middle, last = _matrices(weights, inputs, width)
    work[inputs] = ONE
    for j in range(0, width, LANES):
        store(at(first, j), relu(_mix(work, at(weights, j), inputs + 1, width)))
    first[width] = ONE
    for j in range(0, width, LANES):
        store(at(second, j), relu(_mix(first, at(middle, j), width + 1, width)))
    output = ZERO
    for j in range(width):
        output += last[j] * second[j]
    return output + last[width]


@inlined
def _copy_inputs(inputs: tuple[Floats, ...], start: int, work: Pointer) -> None:
    for i in range(len(inputs)):
        store(at(work, i * LANES), load(at(inputs[i], start)))


@compiled
def forward(weights: Floats, width: int, inputs: tuple[Floats, ...], work: Floats) -> Floats:
    """Outputs [agent, batch], from weights [agent, weight] and a tuple of inputs [agent, batch]."""
    agents, batch = inputs[0].shape
    outputs = np.empty((agents, batch), np.float32)
    for agent in range(agents):
        own = at(weights, agent * weights.shape[1])
        for start in range(agent * batch, (agent + 1) * batch, LANES):
            _copy_inputs(inputs, start, at(work, 0))
            store(at(outputs, start), block_forward(own, len(inputs), width, at(work, 0)))
    return outputs


def evaluate(weights: Floats, width: int, *inputs: Floats) -> Floats:
    """One agent's outputs, for inputs of any one shape."""
    shape, size = inputs[0].shape, inputs[0].size
    padded = np.zeros((len(inputs), 1, size + -size % LANES), np.float32)
    padded[:, 0, :size] = [array.ravel() for array in inputs]
    outputs = forward(weights[None], width, tuple(padded), workspace(len(inputs), width))
    return outputs[0, :size].astype(float).reshape(shape)


@inlined
def _block_backward(
    weights: Pointer, inputs: int, width: int, work: Pointer, upstream: Lanes
) -> None:
    first, second, first_slope, second_slope = _rows(work, inputs, width)
    middle, last = _matrices(weights, inputs, width)
    for j in range(width):
        slope = fma(repeat(last[j]), upstream, repeat(ZERO))
        store(at(second_slope, j * LANES), gate(load(at(second, j * LANES)), slope))
    for j in range(0, width, 4):
        sums = _mix_four(at(middle, j * width), 1, width, second_slope, width)
        for k in range(4):
            row = (j + k) * LANES
            store(at(first_slope, row), gate(load(at(first, row)), sums[k]))
    store(at(second_slope, width * LANES), upstream)


@inlined
def _dots(out: Pointer, row: Pointer, rows: Pointer, count: int, blocks: int, stride: int) -> None:
    """out[j] = row·rows[j] over the whole batch, whose blocks are `stride` apart."""
    for j in range(0, count, 4):
        a = b = c = d = repeat(ZERO)
        for block in range(blocks):
            left, right = load(at(row, block * stride)), at(rows, block * stride + j * LANES)
            a = fma(left, load(right), a)
            b = fma(left, load(at(right, LANES)), b)
            c = fma(left, load(at(right, 2 * LANES)), c)
            d = fma(left, load(at(right, 3 * LANES)), d)
        out[j], out[j + 1], out[j + 2], out[j + 3] = total(a), total(b), total(c), total(d)


@inlined
def _weight_slopes(
    out: Pointer, inputs: int, width: int, work: Pointer, blocks: int, stride: int
) -> None:
    first, second, first_slope, second_slope = _rows(work, inputs, width)
    middle, last = _matrices(out, inputs, width)
    for i in range(inputs + 1):
        _dots(at(out, i * width), at(work, i * LANES), first_slope, width, blocks, stride)
    for i in range(width + 1):
        _dots(at(middle, i * width), at(first, i * LANES), second_slope, width, blocks, stride)
    _dots(last, at(second_slope, width * LANES), second, width + 1, blocks, stride)
    last[width + 1] = last[width + 2] = last[width + 3] = ZERO  # _dots rounds up to four


def backward(
    weights: Floats,
    width: int,
    inputs: tuple[Floats, ...],
    work: Floats,
    upstream: Floats,
    wanted: tuple[bool, ...],
) -> tuple[Floats, Floats]:
    """Slopes of Σ upstream·output in the weights and in each input, where `wanted`, in that order.

    The activations are computed again, which is as quick as fetching them from memory.
    """
    by_weight = np.zeros(weights.shape, np.float32)
    by_input = np.empty((len(inputs), *upstream.shape), np.float32)
    _backward(weights, width, inputs, work, upstream, wanted, by_weight, by_input)
    return by_weight, by_input


@compiled
def _backward(
    weights: Floats,
    width: int,
    inputs: tuple[Floats, ...],
    work: Floats,
    upstream: Floats,
    wanted: tuple[bool, ...],
    by_weight: Floats,
    by_input: Floats,
) -> None:
    agents, batch = upstream.shape
    count = len(inputs)
    # The weights' slopes need every block's rows. Otherwise all blocks can share one place.
    stride = _compiled_row_count(count, width) * LANES if wanted[0] else 0
    for agent in range(agents):
        own = at(weights, agent * weights.shape[1])
        for block in range(batch // LANES):
            start, here = agent * batch + block * LANES, at(work, block * stride)
            _copy_inputs(inputs, start, here)
            block_forward(own, count, width, here)
            _block_backward(own, count, width, here, load(at(upstream, start)))
            for i in range(count):
                if wanted[i + 1]:
                    slope = _mix(at(own, i * width), _rows(here, count, width)[2], width, LANES)
                    store(at(by_input, i * agents * batch + start), slope)
        if wanted[0]:
            out = at(by_weight, agent * weights.shape[1])
            _weight_slopes(out, count, width, at(work, 0), batch // LANES, stride)
