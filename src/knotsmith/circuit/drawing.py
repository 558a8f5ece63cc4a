"""A block diagram of a circuit, as SVG. Wiring and registers are left out, and rows of adders become one block."""

from collections import Counter, defaultdict
from dataclasses import dataclass, field
from html import escape
from statistics import fmean

from knotsmith.circuit.circuit import Circuit
from knotsmith.circuit.graph import Node, Op
from knotsmith.circuit.wiring import Bit, Wiring

_MAX_BLOCKS = 16  # past this, each piece of logic with one reader joins that reader
_BOX, _HEIGHT, _ROW, _GAP, _LANE, _PAGE = 216, 44, 78, 18, 10, 900
_ADDERS = (Op.ADD, Op.SUBTRACT, Op.ADD_IF)
_NOUNS = {
    Op.ADD: "adder",
    Op.SUBTRACT: "subtractor",
    Op.ADD_IF: "conditional adder",
    Op.MULTIPLY: "multiplier",
    Op.LESS: "comparator",
    Op.EQUAL: "comparator",
    Op.SELECT: "multiplexer",
}
_PORT, _TABLE, _ARITHMETIC, _LOGIC = "#eef0f4", "#fdf0df", "#e3eefb", "#e6f4ea"


@dataclass(eq=False)
class _Block:
    """With no title, a place for a wire to pass through a row."""

    title: str = ""
    detail: str = ""
    fill: str = _PORT
    above: list["_Block"] = field(default_factory=list)
    x: float = 0.0

    @property
    def width(self) -> int:
        return _BOX if self.title else _LANE


def draw(circuit: Circuit) -> str:
    """Data flows downward. Meant for a function unit: a network has too many blocks to read."""
    rows = _rows(_blocks(circuit.without_registers()))
    width = max(_PAGE, *(_span(row) + 2 * _GAP for row in rows))
    level = {block: _GAP / 2 + _ROW * depth for depth, row in enumerate(rows) for block in row}
    wires, boxes = [], []
    for row in rows:
        row.sort(key=lambda block: fmean([source.x for source in block.above] or [0]))
        left = (width - _span(row)) / 2
        for block in row:
            block.x, left = left + block.width / 2, left + block.width + _GAP
            wires += _wires(block, level[block])
            boxes += [_box(block, level[block])] * bool(block.title)
    return (
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {width} {_ROW * (len(rows) - 1) + _HEIGHT + _GAP}" '
        'role="img" aria-label="Block diagram" font-family="system-ui, sans-serif" text-anchor="middle">\n'
        f'<path fill="none" stroke="#7b8696" stroke-width="1.3" d="{" ".join(wires)}"/>\n{"".join(boxes)}</svg>\n'
    )


def _blocks(circuit: Circuit) -> list[_Block]:
    wiring = Wiring(circuit)
    reads = {
        node: [bit.signal for bits in wiring.operands(node) for bit in bits if bit.signal] for node in wiring.signals
    }
    driving = [bit.signal for node in circuit.outputs for bit in wiring.bits(node, node.width) if bit.signal]
    owner = _owners(reads, driving, wiring, freely=False)
    if len(set(owner.values())) > _MAX_BLOCKS:
        owner = _owners(reads, driving, wiring, freely=True)
    members = defaultdict(list)
    for node in wiring.signals:
        members[owner[node]].append(node)
    blocks = {head: _described(nodes) for head, nodes in members.items()}
    for node, form in zip(circuit.inputs, circuit.input_formats, strict=True):
        blocks[node] = _Block(node.name or "x", str(form))
    for head, nodes in members.items():
        sources = dict.fromkeys(owner[source] for node in nodes for source in reads[node])
        blocks[head].above = [blocks[source] for source in sources if source is not head]
    result = _Block("y", ", ".join(map(str, circuit.output_formats)))
    result.above = list(dict.fromkeys(blocks[owner[node]] for node in driving))
    return [*(blocks[node] for node in wiring.signals if node in blocks), result]


def _owners(reads: dict[Node, list[Node]], driving: list[Node], wiring: Wiring, *, freely: bool) -> dict[Node, Node]:
    """The node that stands for each node's block. Joining only a sole reader can make no loop."""
    readers: defaultdict[Node, set[Node]] = defaultdict(set)
    owner: dict[Node, Node] = {}
    first: dict[tuple[Bit, ...], Node] = {}
    uses = Counter(bit for node in reads for bit in {bit[:2] for bits in wiring.operands(node) for bit in bits})
    shared = {signal for (signal, _), count in uses.items() if count > 2}  # such as a factor, which every row reads
    for node in reads:
        if node.op is Op.TABLE:
            owner[node] = first.setdefault(tuple(wiring.operands(node)[0]), node)
    for node in reversed(reads):
        if node not in owner:
            sole = next(iter(readers[node])) if len(readers[node]) == 1 and node not in driving else None
            joins = sole and node.op is not Op.INPUT and sole.op is not Op.TABLE
            alike = sole and (node.op not in (*_ADDERS, Op.MULTIPLY) or (node.op in _ADDERS and sole.op in _ADDERS))
            owner[node] = sole if sole and joins and ((alike and node not in shared) or freely) else node
        for source in reads[node]:
            readers[source].add(owner[node])
    return owner


def _described(nodes: list[Node]) -> _Block:
    last = nodes[-1]
    if last.words is not None:
        title = ", ".join(dict.fromkeys(node.name or "table" for node in nodes))
        return _Block(title, f"{len(last.words):,} words of {sum(node.width for node in nodes)} bits", _TABLE)
    counts = Counter(_NOUNS.get(node.op, "logic") for node in nodes if node.op in (*_ADDERS, Op.MULTIPLY))
    fill = _ARITHMETIC if counts else _LOGIC
    noun, count = (counts or Counter(_NOUNS.get(node.op, "gate row") for node in nodes[::-1])).most_common(1)[0]
    what = f"{count} {noun}s" if count > 1 else noun
    size = f"{last.width} bit{'s' * (last.width > 1)}"
    return _Block(last.name or what, f"{what}, {size}" if last.name else size, fill)


def _rows(blocks: list[_Block]) -> list[list[_Block]]:
    """Blocks by depth, where a wire that skips rows gets a place of its own in each."""
    depth: dict[_Block, int] = {}
    for block in blocks:
        depth[block] = max((depth[source] + 1 for source in block.above), default=0)
    depth[blocks[-1]] = max(1, *depth.values())
    lanes = {block: [block] for block in blocks}
    for block in blocks:
        for index, source in enumerate(block.above):
            lane = lanes[source]
            while len(lane) < depth[block] - depth[source]:
                lane.append(_Block(above=[lane[-1]]))
            block.above[index] = lane[depth[block] - depth[source] - 1]
    rows: list[list[_Block]] = [[] for _ in range(depth[blocks[-1]] + 1)]
    for block, lane in lanes.items():
        for row, part in zip(rows[depth[block] :], lane, strict=False):
            row.append(part)
    return rows


def _span(row: list[_Block]) -> int:
    return sum(block.width + _GAP for block in row) - _GAP


def _wires(block: _Block, top: float) -> list[str]:
    paths = []
    for index, source in enumerate(sorted(block.above, key=lambda source: source.x)):
        x = block.x + block.width * ((index + 1) / (len(block.above) + 1) - 0.5)
        start = top - _ROW + _HEIGHT
        paths.append(f"M{source.x:.0f} {start} C{source.x:.0f} {start + 20} {x:.0f} {top - 26} {x:.0f} {top - 5} v5")
        paths.append("m-3.5 -6 l3.5 6 l3.5 -6" if block.title else f"v{_HEIGHT}")
    return paths


def _box(block: _Block, top: float) -> str:
    def line(text: str, most: int, y: float, style: str) -> str:
        shown = text if len(text) <= most else text[: most - 1] + "…"
        return f'<text x="{block.x:.0f}" y="{y}" {style}>{escape(shown)}</text>'

    return (
        f'<rect x="{block.x - _BOX / 2:.0f}" y="{top}" width="{_BOX}" height="{_HEIGHT}" rx="6" fill="{block.fill}" '
        'stroke="#9aa3b0"/>'
        + line(block.title, 27, top + 19, 'font-size="13" font-weight="600" fill="#1c2430"')
        + line(block.detail, 32, top + 35, 'font-size="12" fill="#5b6676"')
        + "\n"
    )
