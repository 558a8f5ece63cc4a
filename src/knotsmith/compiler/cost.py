"""The cost model: what a circuit is made of, and what each part costs on each kind of device."""

import math
from collections import Counter, defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np

from knotsmith.circuit.circuit import Circuit
from knotsmith.circuit.graph import Node, Op
from knotsmith.circuit.luts import MAX_NETWORK_INPUTS, Lut
from knotsmith.circuit.packing import SUMS, Packing
from knotsmith.circuit.wiring import Bit, Wiring
from knotsmith.compiler.decision_diagram import census, columns
from knotsmith.compiler.mapping.counting import logic_luts
from knotsmith.compiler.mapping.forecast import roughness
from knotsmith.compiler.mapping.levels import annealed_levels
from knotsmith.compiler.mapping.regions import is_mappable
from knotsmith.core.arrays import Ints
from knotsmith.emit.c import table_bytes
from knotsmith.emit.c_search import printed_nodes, searches
from knotsmith.emit.netlist import words_of

# Amounts by name: see `parts_of`.
Parts = defaultdict[str, float]

_OPERATIONS = {Op.INPUT: 0, Op.CONSTANT: 0, Op.SLICE: 1.5, Op.CONCATENATE: 2, Op.SELECT: 3, Op.ADD_IF: 3}
SEARCH_OPERATIONS = 10  # in the loop of a binary search
_PORT_LEVELS = 2.5  # what a path's two registers and the ripple of its last adder take, in levels of logic
_SPEED_POWER = 6  # a percent less delay is worth this many of area
_SMALL_TABLES = 2000  # bytes
_BLOCK_ADDRESS_BITS = 7  # a smaller table is not worth a block RAM


@dataclass(frozen=True)
class Device:
    unit: str
    prices: Mapping[str, float]
    has_multiplier: bool = False
    has_block_ram: bool = False
    wants_speed: bool = False
    counts_flash: bool = False
    lut_inputs: int = 0  # if the compiler itself lays the logic into look-up tables of this size

    area_limit: float = math.inf  # where speed is wanted
    around: Mapping[str, float] = field(default_factory=dict)  # and there, the parts that a core will have around it

    def cost(self, parts: Parts) -> float:
        return sum(price * parts[part] for part, price in self.prices.items())

    def score(self, parts: Parts) -> float:
        """What an architecture minimises. `level` is its own count of the look-up tables on its longest path."""
        if not self.wants_speed:
            return self.cost(parts)
        area = self.cost(parts) + self.cost(Parts(float, self.around))
        levels = _PORT_LEVELS + parts["level"] + self.around.get("level", 0)
        return area * (levels * max(area / self.area_limit, 1)) ** _SPEED_POWER


# Rounded from least-squares fits to Yosys; `benchmarks/calibrate.py` checks them. Sums and multiples always come
# together, so the fit cannot tell them apart, and for look-up tables they keep their known price of 1.
_LUT4 = {"sum": 1, "multiple": 1, "row": 1, "choice": 0.55, "compare": 0.2, "product": 1.75}
_LUT4 |= {"leaf4": 1, "late_leaf": 0.35, "late_row": 0.5, "branch4": 0.65, "kept": 1, "kept_excess": 0.75, "lut": 1}
_LUT6 = {"sum": 1, "multiple": 1, "row": 1.45, "choice": 0.6, "compare": 0.1, "product": 1.4}
_LUT6 |= {"leaf4": 0.25, "branch4": 0.5, "leaf6": 0.2, "kept": 1, "lut": 1}
_GATES = {"sum": 3.3, "multiple": 4.7, "row": 2.9, "choice": 1, "compare": 0.4, "product": 4.4}
_GATES |= {"inversion": 0.9, "node": 1.6}
_FLASH = {"byte": 1, "operation": 2.2, "table": 5, "function": 50, "long_product": 80}
DEVICES = {
    "lut4": Device("LUT4s", _LUT4),
    "lut6": Device("LUT6s", _LUT6),
    "asic": Device("gates", _GATES),
    # A block is priced at about the logic that a small FPGA has for each one it offers, halved since it would idle.
    "blocks": Device("LUT4 equivalents", {**_LUT4, "product": 0, "dsp": 60, "ram": 40}, True, True),
    # On a Cortex-M0 at -Os, with the library's 64-bit product. `benchmarks/unit_flash.py` checks them.
    "cpu": Device("bytes of flash", _FLASH, has_multiplier=True, counts_flash=True),
}
LUT_SIZES = {"lut4": 4, "lut6": 6}
# A processor when the goal is speed. Tables past 2 KB start to crowd a small cache, or a small flash.
FAST_CPU = Device("operations", {"operation": 1, "byte": 1 / 1024, "excess_byte": 1 / 128}, True)


def parts_of(circuit: Circuit, device: Device) -> Parts:
    """Count only the bits that something reads.

    `sum` is an adder's result bit, and `row` one under a condition. `multiple` is a bit of a four-way choice, `choice`
    of a two-way one, and `inversion` of one that can share an adder's look-up table. `product` is a pair of bits in a
    whole multiplier. A table has `node`s in its decision diagram: `leaf4` and `leaf6` are its distinct functions of the
    low 4 and 6 address bits, `branch4` the nodes above the former, and `late_leaf` the leaves whose address comes from
    logic, which synthesis merges into them at a loss; `late_row` is the same for a row's bypass. A bit of a small
    table that synthesis leaves alone is `kept`, and needs `kept_excess` more LUT4s if it has over four address bits.
    """
    if device.counts_flash:
        return _flash_parts(circuit)
    if device.lut_inputs:
        return _laid_out_parts(circuit, device)
    wiring, parts = Wiring(circuit), Parts(float)
    read: Counter[tuple[Node | None, int]] = Counter()
    for output in circuit.outputs:
        read.update(bit[:2] for bit in wiring.bits(output, output.width))
    inner: set[Node] = set()
    networks: set[tuple[Node, tuple[Lut, ...]]] = set()
    tables: defaultdict[tuple[Bit, ...], list[np.ndarray]] = defaultdict(list)
    for node in reversed(wiring.signals):
        used = [place for place in range(node.width) if read[node, place]]
        if not used or node.op is Op.INPUT:
            continue
        operands = wiring.operands(node)
        if node.luts and device.prices.get("lut"):  # a function unit within a network
            networks.add((node.args[0], node.luts.luts))
        elif node.op is Op.TABLE:
            assert node.words is not None
            parts["byte"] += len(node.words) * word_bytes(node.width)
            if node.kept and device.prices.get("kept") and len(operands[0]) <= 6:
                parts["kept"] += len(used)
                parts["kept_excess"] += len(used) * ((2 << max(len(operands[0]) - 4, 0)) - 2)
            else:
                tables[tuple(operands[0])].append(columns(node.words, node.width)[used].astype(np.int8))
        elif node.op is Op.MULTIPLY:
            add_product(parts, len(operands[0]), len(operands[1]))
        elif node.op in (Op.LESS, Op.EQUAL):
            parts["compare"] += len(operands[0])
        elif node.op in (Op.ADD, Op.SUBTRACT, Op.ADD_IF):
            operands = [bits[: used[-1] + 1] for bits in operands]
            first = max(
                next((i for i, bit in enumerate(bits) if bit.signal or bit.inverted), len(bits))
                for bits in operands[-2:]
            )
            if any(not any(bit.signal for bit in bits) for bits in operands[-2:]) and first >= used[-1]:
                first += 1  # adding a constant to the top bit only inverts it
            parts["row" if node.op is Op.ADD_IF else "sum"] += sum(place >= first for place in used)
            if node.op is Op.ADD_IF:
                parts["late_row"] += sum(_source(bit) not in (Op.INPUT, *SUMS) for bit in operands[1])
        else:
            lanes = {tuple(bits[min(place, len(bits) - 1)] for bits in operands) for place in used}
            operands = [list(bits) for bits in zip(*lanes, strict=True)]
            nested = [arg for arg in node.args[1:] if arg.op is Op.SELECT and not arg.name]
            if node.op is not Op.SELECT:
                parts["choice"] += len(lanes)
            elif len(nested) == 2:
                inner.update(nested)
                parts["multiple"] += len(lanes)
            elif node not in inner:
                for _, a, b in lanes:
                    after_sum = a[:2] == b[:2] and _source(a) in SUMS
                    parts["inversion" if after_sum else "choice"] += bool(a.signal or b.signal) and a != b
        read.update(bit[:2] for bits in operands for bit in bits)
    for address, group in tables.items():
        _add_table(parts, np.vstack(group), address, device)
    parts["lut"] = sum(bool(lut.sources) for _, luts in networks for lut in luts)
    parts["excess_byte"] = max(parts["byte"] - _SMALL_TABLES, 0)
    parts["operation"] = sum(operations(node.op, node.width) for node in circuit.nodes)
    return parts


def _laid_out_parts(circuit: Circuit, device: Device) -> Parts:
    """`lut` is a look-up table that has been counted, or that annealing is expected to leave of a table."""
    packing = Packing(circuit, device.lut_inputs)
    parts = Parts(float, lut=logic_luts(packing))
    tables: defaultdict[Node, list[Node]] = defaultdict(list)
    for node in (node for node in packing.logic if packing.places[node]):
        widths = [len(bits) for bits in packing.wiring.operands(node)]
        if node.op is Op.MULTIPLY:
            add_product(parts, *widths)
        elif node.op in (Op.LESS, Op.EQUAL):
            parts["lut"] += (len(packing.reads[node]) - 1) / (device.lut_inputs - 1)
        elif node.kept and node.op is Op.TABLE:
            parts["lut"] += len(packing.places[node]) * ((2 << max(widths[0] - device.lut_inputs, 0)) - 1)
        elif node.op is Op.TABLE:
            tables[node.args[0]].append(node)
    for address, group in tables.items():
        for luts in {node.luts.luts for node in group if node.luts}:
            parts["lut"] += sum(len(lut.sources) > 0 for lut in luts)
        wires = tuple(packing.wiring.bits(address, address.width))
        if loose := [node for node in group if is_mappable(node)]:
            rough = roughness(np.stack([words_of(node) for node in loose], axis=1), address.width)
            # Words that jump about look rough even where they follow a simple pattern, which synthesis would find too.
            parts["lut"] += min(rough.luts(address.width, device.lut_inputs), _as_synthesised(loose, wires, device))
        if large := [node for node in group if not (node.luts or is_mappable(node))]:
            parts["lut"] += _as_synthesised(large, wires, device)
    return parts


def _as_synthesised(tables: list[Node], address: tuple[Bit, ...], device: Device) -> float:
    parts = Parts(float)
    _add_table(parts, np.vstack([columns(words_of(node), node.width) for node in tables]), address, device)
    return device.cost(parts)


def flash_bytes(circuit: Circuit) -> int:
    """Of the C on a Cortex-M0. The tables are counted exactly, and the code is estimated."""
    return round(DEVICES["cpu"].cost(_flash_parts(circuit)))


def _flash_parts(circuit: Circuit) -> Parts:
    nodes, loops = printed_nodes(circuit), searches(circuit)
    parts = Parts(float, function=1, byte=table_bytes(circuit), table=sum(node.op is Op.TABLE for node in nodes))
    parts["operation"] = sum(SEARCH_OPERATIONS if node in loops else operations(node.op, node.width) for node in nodes)
    parts["long_product"] = any(node.op is Op.MULTIPLY and node.width + (node.low >= 0) > 32 for node in nodes)
    return parts


def _source(bit: Bit) -> Op:
    """A constant is as free as an input, and adding one takes plain logic."""
    if bit.signal is None:
        return Op.INPUT
    is_plain = bit.signal.op in SUMS and any(arg.op is Op.CONSTANT for arg in bit.signal.args)
    return Op.XOR if is_plain else bit.signal.op


def operations(op: Op, width: int) -> float:
    """Instructions on a 32-bit processor."""
    return _OPERATIONS.get(op, 1) * (1 if width < 32 else 3)


def word_bytes(width: int) -> int:
    return 1 << max((width - 1).bit_length() - 3, 0)


def add_product(parts: Parts, a_bits: int, b_bits: int) -> None:
    parts["product"] += a_bits * b_bits
    parts["dsp"] += math.ceil(a_bits / 16) * math.ceil(b_bits / 16)


def add_tables(parts: Parts, words: Ints, address_bits: int, device: Device) -> bool:
    """Price tables that will be annealed, from their (words, tables), if that is what will become of them."""
    if is_annealed := bool(device.lut_inputs) and address_bits <= MAX_NETWORK_INPUTS:
        amounts = roughness(words, address_bits)
        parts["lut"] += amounts.luts(address_bits, device.lut_inputs)
        parts["level"] += annealed_levels(amounts.stored / max(amounts.bits, 1) + 1, address_bits, device.lut_inputs)
    return is_annealed


def add_unseen_table(
    parts: Parts, words: int, widths: list[int], device: Device, late: bool, spread: float = 1
) -> None:
    """A quick guess at tables that share an address, for searches that cannot afford to build them.

    `late` says that logic makes the address. `spread` is the share of the bits that look random, which is lower in a
    table of closely spaced values.
    """
    bits, width = max(words - 1, 0).bit_length(), sum(widths) * (words > 1)
    parts["byte"] += sum(map(word_bytes, widths)) << bits
    parts["excess_byte"] = max(parts["byte"] - _SMALL_TABLES, 0)
    parts["operation"] += len(widths)
    parts["table"] += len(widths)
    parts["level"] += 1 + 0.9 * max(bits - 4, 0)
    if device.has_block_ram and bits >= _BLOCK_ADDRESS_BITS:
        parts["ram"] += _blocks(bits, width)
        return
    # The high bits of a smooth table repeat themselves, so the cost grows more slowly than the words.
    leaves, bits_used = words / 16, spread * width
    parts["leaf4"] += bits_used * max(leaves, 1) ** 0.75
    parts["late_leaf"] += late * bits_used * max(leaves, 1) ** 0.75
    parts["leaf6"] += bits_used * max(leaves / 4, 1) ** 0.75
    parts["branch4"] += bits_used * (math.ceil(leaves) - 1) ** 0.85 * (0.6 + 0.4 * leaves / math.ceil(leaves))
    parts["node"] += spread * width * words**0.85 * 0.3


def _add_table(parts: Parts, bit_columns: np.ndarray, address: tuple[Bit, ...], device: Device) -> None:
    address_bits = len(address)
    if device.has_block_ram and address_bits >= _BLOCK_ADDRESS_BITS:
        parts["ram"] += _blocks(address_bits, len(bit_columns))
        return
    nodes, functions = census(bit_columns.astype(np.int64))
    parts["node"] += sum(nodes)
    parts["leaf4"] += functions[min(4, address_bits)]
    parts["leaf6"] += functions[min(6, address_bits)]
    parts["branch4"] += sum(nodes[5:])
    if any(_source(bit) is not Op.INPUT for bit in address):
        parts["late_leaf"] += functions[min(4, address_bits)]


def _blocks(address_bits: int, width: int) -> int:
    """4 Kbit blocks, each at most 16 bits wide."""
    return max(math.ceil(width / 16), math.ceil((width << address_bits) / 4096))
