"""The inputs that benches apply and the outputs that they expect, as lines of hexadecimal."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from knotsmith.circuit.circuit import Circuit
from knotsmith.circuit.evaluate import evaluate
from knotsmith.core.arrays import Ints
from knotsmith.emit.stream import Side, Stream
from knotsmith.emit.top import Top

MAX_VECTORS = 1 << 16

_DIGITS = np.frombuffer(b"0123456789abcdef", dtype=np.uint8)
_PACKET = 5  # words, or rows of a serial network


class FileNames(NamedTuple):
    rows: str  # x and y of one copy of the circuit, which the C bench always reads
    lanes: str  # x and y of all the lanes
    inputs: str  # a stream's words
    outputs: str


class Vectors(NamedTuple):
    files: dict[str, str]
    hdl_checks: int  # the count with which an HDL bench passes; the C bench's is the number of rows


def file_names(top: Top) -> FileNames:
    stem = f"{top.name}_tb"
    return FileNames(f"{stem}.txt", f"{stem}{'_lanes' * top.is_wrapped}.txt", f"{stem}_in.txt", f"{stem}_out.txt")


def every_code(circuit: Circuit, limit: int) -> Ints | None:
    """(rows, inputs) with each code of a function, or of each curve of a bank; None for more than `limit` rows."""
    first, *others = circuit.data_formats
    if others or max(circuit.channels, 1) << first.bits > limit:
        return None
    if not circuit.channels:
        return first.codes()[:, None]
    return np.stack(np.meshgrid(first.codes(), np.arange(circuit.channels), indexing="ij"), axis=-1).reshape(-1, 2)


def sample_codes(circuit: Circuit, count: int = MAX_VECTORS) -> Ints:
    """(rows, inputs): every code if there are at most `count`; otherwise extremes and seeded draws."""
    if (codes := every_code(circuit, count)) is not None:
        return codes
    formats, random = circuit.data_formats, np.random.default_rng(0)
    low, high = np.array([(form.min_code, form.max_code) for form in formats]).T
    corners = np.where(random.integers(2, size=(min(count // 8, 4 * len(formats)), len(formats))), low, high)
    ends = np.clip(np.vstack([low, high, low + 1, high - 1, 0 * low, 0 * low - 1, corners]), low, high)
    data = np.vstack([ends, random.integers(low, high, (count, len(formats)), endpoint=True)])[:count]
    return np.c_[data, np.arange(count) % circuit.channels] if circuit.channels else data


def vectors(top: Top, codes: Ints) -> Vectors:
    """The files that take each row of `codes` through each bench. Rows are repeated to fill lanes."""
    circuit, names = top.circuit, file_names(top)
    files = {names.rows: _plain(circuit, codes[:, None])}
    if top.stream:
        inputs, outputs = _streamed(top.stream, codes)
        return Vectors(files | {names.inputs: _text(inputs), names.outputs: _text(outputs)}, len(outputs))
    grouped = _in_groups(codes, top.options.lanes)
    return Vectors(files | ({names.lanes: _plain(circuit, grouped)} if top.is_wrapped else {}), len(grouped))


def _plain(circuit: Circuit, codes: Ints) -> str:
    """A line for each of (lines, lanes, inputs): the packed x, a space, and the packed y that the evaluator gives."""
    lanes, (x, select, y) = codes.shape[1], _buses(circuit, codes)
    x_widths = [form.bits for form in circuit.data_formats] * lanes + [circuit.select_bits] * select.shape[1]
    y_widths = [form.bits for form in circuit.output_formats] * lanes
    return _text(_hex(np.hstack([x, select]), x_widths), _hex(y, y_widths))


def _buses(circuit: Circuit, codes: Ints) -> tuple[Ints, Ints, Ints]:
    """For (groups, copies, inputs): a row for each group of the codes on x, on a bank's select, and on y."""
    groups, count = len(codes), len(circuit.data_formats)
    y = evaluate(circuit, codes.reshape(-1, codes.shape[2]))
    return codes[..., :count].reshape(groups, -1), codes[..., count:].reshape(groups, -1), y.reshape(groups, -1)


def _streamed(stream: Stream, codes: Ints) -> tuple[np.ndarray, np.ndarray]:
    """The digits of the words that go in, and of those that come out."""
    circuit = stream.circuit
    codes, packet = _in_turn(codes, circuit.channels, stream.lanes) if stream.counts_channels else (codes, _PACKET)
    grouped = _in_groups(codes, stream.copies)  # (groups, copies, inputs)
    last = np.arange(len(grouped)) % packet == packet - 1
    last[-1] = True

    def words(side: Side, values: Ints, user: Ints) -> np.ndarray:
        """`values` and `user` have a row for each group."""
        padded = np.pad(values, ((0, 0), (0, side.words * side.per_word - values.shape[1])))
        ends = np.outer(last, np.arange(side.words) == side.words - 1).ravel()
        columns = np.c_[padded.reshape(-1, side.per_word), user.repeat(side.words, axis=0), ends]
        return _hex(columns, [side.slot] * side.per_word + [circuit.select_bits] * user.shape[1] + [1])

    x, select, y = _buses(circuit, grouped)
    return words(stream.inputs, x, select if stream.user_bits else select[:, :0]), words(stream.outputs, y, y[:, :0])


def _in_turn(codes: Ints, channels: int, lanes: int) -> tuple[Ints, int]:
    """A bank's rows, with others between them so that the curves come in turn; and the words in a packet."""
    x, select = codes[np.argsort(codes[:, 1], kind="stable")].T
    turn = np.arange(len(x)) - np.searchsorted(select, select)  # how many rows of the same curve come before
    turns = 2 + lanes // channels
    # A packet runs a word past its turns, so that its end has a count to restart.
    packet = -(-turns * channels // lanes) + 1
    grid = np.full((turn.max() // turns + 1, packet * lanes), x[0])
    grid[turn // turns, turn % turns * channels + select] = x
    return np.c_[grid.ravel(), np.tile(np.arange(packet * lanes) % channels, len(grid))], packet


def _in_groups(codes: Ints, size: int) -> Ints:
    return np.resize(codes, (-(-len(codes) // size), size, codes.shape[1]))


def _hex(codes: Ints, widths: Sequence[int]) -> np.ndarray:
    """(rows, digits) of ASCII, with column 0 in the low bits."""
    nibbles, start = np.zeros((-(-sum(widths) // 4), len(codes)), dtype=np.uint8), 0
    for column, width in zip(codes.T, widths, strict=True):
        word = column.astype(np.uint64) & ((1 << width) - 1)
        for digit in range(start // 4, -(-(start + width) // 4)):
            part = word >> (4 * digit - start) if 4 * digit >= start else word << (start - 4 * digit)
            nibbles[digit] |= part.astype(np.uint8) & 15
        start += width
    return _DIGITS[nibbles[::-1].T]


def _text(*columns: np.ndarray) -> str:
    gaps = [np.full((len(columns[0]), 1), ord(gap), dtype=np.uint8) for gap in " " * (len(columns) - 1) + "\n"]
    return np.hstack([part for pair in zip(columns, gaps, strict=True) for part in pair]).tobytes().decode()
