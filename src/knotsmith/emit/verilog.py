"""The circuit as one Verilog-2005 module."""

from collections.abc import Iterator, Sequence
from itertools import groupby

from knotsmith.circuit.circuit import Circuit
from knotsmith.circuit.graph import Node, Op
from knotsmith.circuit.wiring import Bit, reads_signed
from knotsmith.core.comments import comment
from knotsmith.emit.memory_blocks import MemoryBlock
from knotsmith.emit.netlist import INFIX, BitRun, Netlist, indented, is_lut, runs, truth_of, wrapped
from knotsmith.emit.ports import module_head, offsets, ports_of
from knotsmith.emit.templates import render
from knotsmith.emit.verilog_table import joined, literal, lookup, lut_function


def verilog(circuit: Circuit, name: str, header: Sequence[str] = (), blocks: Sequence[MemoryBlock] = ()) -> str:
    """`header` becomes the opening comment. `blocks` are the memories, whose modules are printed elsewhere."""
    lines = [
        *(comment("//", line) for line in header),
        *module_head(name, ports_of(circuit)),
        *indented(_Module(circuit, name, blocks).lines()),
        "endmodule",
    ]
    if any(node.kept for node in circuit.nodes):
        lines += ["", render("fence.v", {"name": name}).rstrip()]
    return "\n".join(lines) + "\n"


class _Module:
    def __init__(self, circuit: Circuit, name: str, blocks: Sequence[MemoryBlock]) -> None:
        self.name = name
        self.circuit, self.net = circuit, Netlist(circuit, name)
        self.read: set[tuple[Node | None, int]] = set()
        self.blocks = {node: block for block in blocks for node in (block.table, block.output)}
        self.registered = {node.args[0] for node in circuit.nodes if node.op is Op.REGISTER}
        sizes = sorted({node.args[0].width for node in self.net.signals if is_lut(node)})
        self.lut_functions = {size: self.net.fresh(f"look_up{size}") for size in sizes}
        held = (node for node in self.net.signals if node.op is Op.REGISTER and node.kept and node not in self.blocks)
        self.unfenced = {node: self.net.fresh(f"{self.net.names[node]}_held") for node in held}
        self.tables: dict[tuple[Bit, ...], list[Node]] = {}
        for node in self.net.signals:
            if node.op is Op.TABLE and node not in self.blocks and not is_lut(node):
                self.tables.setdefault(tuple(self.net.wiring.operands(node)[0]), []).append(node)

    def lines(self) -> Iterator[str]:
        circuit, net = self.circuit, self.net
        for size, function in self.lut_functions.items():
            yield from lut_function(function, size)
        for node, (port, start) in net.sources.items():
            if net.names[node] != port:
                yield self.declare("wire", node, f" = {port}[{start + node.width - 1}:{start}]")
        for stage, group in groupby(net.signals, net.stage.__getitem__):
            nodes = [node for node in group if node.op is not Op.INPUT]
            if stage < circuit.stages:
                yield from ("", f"// Stage {stage + 1}")
            for node, previous in zip(nodes, [None, *nodes], strict=False):
                yield from net.heading("//", node, previous)
                yield from self.statement(node)
            if registers := [node for node in nodes if node.op is Op.REGISTER and node not in self.blocks]:
                yield "always @(posedge clk) if (en) begin"
                for node in registers:
                    yield f"  {self.unfenced.get(node, net.names[node])} <= {self.expression(node)};"
                yield "end"
        if last := circuit.stages:
            shifted = f"{{valid_q[{last - 2}:0], x_valid}}" if last > 1 else "x_valid"
            yield from ("", f"reg [{last - 1}:0] valid_q;", "always @(posedge clk)")
            yield from (f"  if (rst) valid_q <= {last}'d0;", f"  else if (en) valid_q <= {shifted};")
            yield f"assign y_valid = valid_q[{last - 1}];"
        for node, form, start in zip(
            circuit.outputs, circuit.output_formats, offsets(circuit.output_formats), strict=False
        ):
            part = f"[{start + form.bits - 1}:{start}]" if len(circuit.outputs) > 1 else ""
            yield f"assign y{part} = {self.text(net.wiring.bits(node, form.bits), node.is_signed)};"
        yield from self.unused()

    def declare(self, kind: str, node: Node, value: str = "", name: str = "") -> str:
        shape = f"{'signed ' if node.is_signed else ''}[{node.width - 1}:0] " if node.width > 1 else ""
        first, newline, rest = f"{kind} {shape}{name or self.net.names[node]}{value};".partition("\n")
        return first + f"  {comment('//', node.note)}" * bool(node.note and not name) + newline + rest

    def fence(self, source: str, nodes: Sequence[Node]) -> str:
        """Drives the nodes, which lie side by side in `source`."""
        names, width = [self.net.names[node] for node in nodes], sum(node.width for node in nodes)
        label = self.net.fresh(f"{names[0]}_fence") + f" [{width - 1}:0]" * (width > 1)
        return f"{self.name}_fence {label} (.a({source}), .y({joined(names)}));"

    def statement(self, node: Node) -> Iterator[str]:
        if block := self.blocks.get(node):
            yield from self.instance(block) if node is block.output else ()
        elif held := self.unfenced.get(node):
            yield from (self.declare("reg", node, name=held), self.declare("wire", node), self.fence(held, [node]))
        elif is_lut(node):
            size, entry = node.args[0].width, self.text(self.net.wiring.operands(node)[0])
            truth = f"{1 << size}'h{truth_of(node):0{max(1 << size >> 2, 1)}x}"
            source = f"{self.lut_functions[size]}({truth}, {entry})"
            yield self.declare("wire", node, f"; {self.fence(source, [node]).removesuffix(';')}")
        elif node.kept and node.op not in (Op.TABLE, Op.INPUT):
            logic = self.net.fresh(f"{self.net.names[node]}_logic")
            yield self.declare("wire", node, f" = {self.expression(node)}", logic)
            yield self.declare("wire", node, f"; {self.fence(logic, [node]).removesuffix(';')}")
        elif node.op is Op.REGISTER:
            yield self.declare("reg", node)
        elif node.op is not Op.TABLE:
            yield self.declare("wire", node, f" = {self.expression(node)}")
        elif group := self.tables.pop(tuple(address := self.net.wiring.operands(node)[0]), None):
            names = [self.net.names[table] for table in group]
            yield from ("", *(self.declare("wire", table) for table in group))
            function, flat = self.net.fresh(f"{names[0]}_table"), node in self.registered
            if not any(table.kept for table in group):
                yield from (*lookup(function, self.text(address), group, names, flat=flat), "")
                return
            word = self.net.fresh(f"{names[0]}_word")
            shape = f"[{sum(table.width for table in group) - 1}:0]"
            yield from (f"wire {shape} {word};", *lookup(function, self.text(address), group, [word], flat=flat))
            yield from (self.fence(word, group), "")

    def instance(self, block: MemoryBlock) -> Iterator[str]:
        address, data = self.text(self.net.wiring.operands(block.table)[0]), self.net.names[block.output]
        if block.is_registered:
            self.read.update((block.table, place) for place in range(block.table.width))
        label = self.net.fresh(f"{self.net.names[block.table]}_memory")
        yield from ("", self.declare("wire", block.output), f"{block.name} {label} (")
        yield from (f"  .{port}({port})," for port in block.controls)
        yield from (f"  .address({address}),", f"  .data({data})", ");", "")

    def expression(self, node: Node) -> str:
        operands = self.net.wiring.operands(node)
        signs = [arg.is_signed for arg in node.args] if len(operands) > 1 else [node.is_signed]
        if node.op is Op.SELECT:
            parts = [[self.text(bits, node.is_signed) for bits in part] for part in self.net.operands(node)]
            terms = ["({} ? {} : {})".format(*part) if len(part) > 1 else part[0] for part in parts]
            return ("{}\n    ? {}\n    : {}" if sum(map(len, terms)) > 70 else "{} ? {} : {}").format(*terms)
        terms = [self.text(bits, signed) for bits, signed in zip(operands, signs, strict=True)]
        if node.op is Op.ADD_IF:
            return "{0} ? {1} + {2} : {1}".format(*terms)
        if node.op in (Op.LESS, Op.MULTIPLY):
            terms = [self.typed(term, bits, reads_signed(node)) for term, bits in zip(terms, operands, strict=True)]
        return f" {({Op.LESS: '<', Op.EQUAL: '=='} | INFIX).get(node.op)} ".join(terms)

    def typed(self, term: str, bits: Sequence[Bit], signed: bool) -> str:
        """An operand whose sign and width hold whatever surrounds it."""
        signal = bits[0].signal
        if signal and term == self.net.names[signal] and (signal.is_signed and signal.width > 1) == signed:
            return term
        if signed:
            return f"$signed({term})"
        return f"{{{term}}}" if signal and not term.startswith("{") and (signal.is_signed or "~" in term) else term

    def text(self, bits: Sequence[Bit], signed: bool = False) -> str:
        """An expression of exactly these bits. `signed` only affects how a constant is written."""
        self.read.update(bit[:2] for bit in bits)
        parts = runs(bits)
        if len(parts) > 1:
            return f"{{{', '.join(map(self.part, parts))}}}"
        if parts[0].signal is None:
            return literal(wrapped(parts[0].value, len(bits), signed), len(bits))
        return self.part(parts[0])

    def part(self, run: BitRun) -> str:
        if run.signal is None:
            return literal(run.value, run.width)
        text = "~" * run.inverted + self.net.names[run.signal]
        if run.high - run.low + 1 < run.signal.width:
            text += f"[{run.high}:{run.low}]" if run.high > run.low else f"[{run.low}]"
        return text if run.copies == 1 else f"{{{run.copies}{{{text}}}}}"

    def unused(self) -> Iterator[str]:
        parts = [
            self.part(run)
            for node in self.net.signals
            for run in runs([Bit(node, place) for place in range(node.width) if (node, place) not in self.read])
        ]
        if parts:
            yield from ("", "// Bits dropped on purpose, listed for lint; synthesis removes this.", "wire unused = &{")
            yield from (f"  {', '.join(parts[start : start + 4])}," for start in range(0, len(parts), 4))
            yield "  1'b0};"
