"""The circuit as one VHDL-93 entity."""

import textwrap
from collections.abc import Iterator, Sequence

from knotsmith.circuit.circuit import Circuit
from knotsmith.circuit.graph import Node, Op
from knotsmith.circuit.wiring import Bit, reads_signed
from knotsmith.core.comments import comment
from knotsmith.emit.memory_blocks import MemoryBlock
from knotsmith.emit.netlist import INFIX, BitRun, Netlist, indented, is_lut, runs, spans, truth_of, words_of, wrapped
from knotsmith.emit.ports import entity, offsets, ports_of, vhdl_name

_LOGIC = {Op.AND: "and", Op.OR: "or", Op.XOR: "xor"}
_INTEGER_BITS = 30  # VHDL promises 31, but GHDL 2.0 refuses literals close to that limit


def vhdl(circuit: Circuit, name: str, header: Sequence[str] = (), blocks: Sequence[MemoryBlock] = ()) -> str:
    """`header` becomes the opening comment. `blocks` are the memories, whose entities are printed elsewhere."""
    architecture = _Architecture(circuit, name, blocks)
    lines = [
        *(comment("--", line) for line in header),
        *entity(name, ports_of(circuit)),
        *("", f"architecture rtl of {name} is"),
        *indented(architecture.declarations()),
        "begin",
        *indented(architecture.statements()),
        "end architecture;",
    ]
    return "\n".join(lines) + "\n"


def _kind(signed: bool) -> str:
    return "signed" if signed else "unsigned"


def _cast(text: str, have: str, want: str) -> str:
    return text if have == want else f"{want}({text})"


class _Architecture:
    """Logic goes in variables, which a simulator computes once for each input instead of once for each glitch."""

    def __init__(self, circuit: Circuit, name: str, blocks: Sequence[MemoryBlock]) -> None:
        self.circuit, self.net = circuit, Netlist(circuit, name)
        signals, outputs = self.net.signals, [block.output for block in blocks]
        self.registers = [node for node in signals if node.op is Op.REGISTER and node not in outputs]
        self.held = dict.fromkeys([*self.registers, *outputs])  # in signals, where processes can share them
        tables = (node for node in signals if node.op is Op.TABLE and not node.memory)
        self.roms = {node: self.net.fresh(f"{self.net.names[node]}_table") for node in tables}
        self.addresses = {block: self.net.fresh(f"{self.net.names[block.table]}_address") for block in blocks}

    def declarations(self) -> Iterator[str]:
        for node, rom in self.roms.items():
            if is_lut(node):
                count = len(words_of(node))
                yield f'constant {rom} : unsigned({count - 1} downto 0) := "{truth_of(node):0{count}b}";'
                continue
            words, kind, narrow = words_of(node), self.net.fresh(f"{rom}_type"), node.width <= _INTEGER_BITS
            element = f"integer range {node.low} to {node.high}" if narrow else f"bit_vector({node.width - 1} downto 0)"
            entries = (
                f"{span.start}{f'~to~{span[-1]}' * (len(span) > 1)}~=>~"
                + (str(word) if narrow else f'"{wrapped(word, node.width, False):0{node.width}b}"')
                for span in spans(words[:, None])
                for word in [int(words[span.start])]
            )
            yield from (f"type {kind} is array (0 to {len(words) - 1}) of {element};", f"constant {rom} : {kind} := (")
            yield from (f"  {line.replace('~', ' ')}" for line in textwrap.wrap(", ".join(entries), 110))
            yield ");"
        yield from (f"signal {self.declared(node)} := (others => '0');" for node in self.held)
        for block, address in self.addresses.items():
            yield f"signal {address} : unsigned({block.table.args[0].width - 1} downto 0) := (others => '0');"
        if self.circuit.stages:
            yield f"signal valid_q : std_logic_vector({self.circuit.stages - 1} downto 0);"

    def statements(self) -> Iterator[str]:
        circuit = self.circuit
        for block, address in self.addresses.items():
            (bits,) = self.net.wiring.operands(block.table)
            yield from self.driving([f"{address} <= {self.value(bits, False)};"], bits)
            yield f"{self.net.fresh(f'{self.net.names[block.table]}_memory')} : entity work.{block.name} port map ("
            yield from (f"  {port} => {port}," for port in block.controls)
            yield from (f"  address => {address},", f"  data => {self.net.names[block.output]}", ");", "")
        if last := circuit.stages:
            variables, steps = self.logic(self.registers)
            shifted = f"valid_q({last - 2} downto 0) & x_valid" if last > 1 else "(0 => x_valid)"
            yield from ("process (clk)", *indented(variables), "begin", "  if rising_edge(clk) then")
            yield from ("    if en = '1' then", *indented(steps, 3), f"      valid_q <= {shifted};", "    end if;")
            yield from ("    if rst = '1' then", "      valid_q <= (others => '0');", "    end if;")
            yield from ("  end if;", "end process;", "", f"y_valid <= valid_q({last - 1});")
        starts, drives, read = offsets(circuit.output_formats), [], []
        for node, start, stop in zip(circuit.outputs, starts, starts[1:], strict=False):
            bits = self.net.wiring.bits(node, stop - start)
            part = f"({stop - 1} downto {start})" if len(circuit.outputs) > 1 else ""
            drives.append(f"y{part} <= std_logic_vector({self.value(bits, node.is_signed)});")
            read += bits
        yield from self.driving(drives, read)

    def driving(self, drives: Sequence[str], read: Sequence[Bit]) -> Iterator[str]:
        """Assignments that take no clock, with the logic for the bits that they read."""
        variables, steps = self.logic([bit.signal for bit in read if bit.signal and bit.signal not in self.held])
        if steps:
            watched = ["x", *["sel"] * bool(self.circuit.channels), *(self.net.names[node] for node in self.held)]
            yield f"process ({', '.join(watched)})"
            yield from (*indented(variables), "begin", *indented([*steps, *drives]), "end process;")
        else:
            yield from drives

    def logic(self, roots: Sequence[Node]) -> tuple[list[str], list[str]]:
        """The variables and statements that compute `roots` from the ports and the registers."""
        needed = set(roots)
        for node in reversed(self.net.signals):
            if node in needed:
                read = {bit.signal for part in self.net.operands(node) for bits in part for bit in bits}
                needed |= {signal for signal in read if signal and signal not in self.held}
        nodes = [node for node in self.net.signals if node in needed and self.net.names[node] != "x"]
        steps, stage = [], -1
        for node, previous in zip(nodes, [None, *nodes], strict=False):
            if stage < self.net.stage[node] < self.circuit.stages:
                stage = self.net.stage[node]
                steps.append(f"-- Stage {stage + 1}")
            steps += self.net.heading("--", node, previous)
            first, *rest = self.choice(node) if node.op in (Op.SELECT, Op.ADD_IF) else [self.step(node)]
            steps += [first + f"  {comment('--', node.note)}" * bool(node.note), *rest]
        return [f"variable {self.declared(node)};" for node in nodes if node.op is not Op.REGISTER], steps

    def declared(self, node: Node) -> str:
        return f"{self.net.names[node]} : {_kind(node.is_signed)}({node.width - 1} downto 0)"

    def step(self, node: Node) -> str:
        name, kind, operands = self.net.names[node], _kind(node.is_signed), self.net.wiring.operands(node)
        if node.op is Op.INPUT:
            port, start = self.net.sources[node]
            return f"{name} := {kind}({vhdl_name(port)}({start + node.width - 1} downto {start}));"
        if node.op is Op.TABLE:
            word = f"{self.roms[node]}(to_integer({self.value(operands[0], False)}))"
            if is_lut(node):
                return f"{name}(0) := {word};"
            if node.width > _INTEGER_BITS:
                return f"{name} := {kind}(to_stdlogicvector({word}));"
            return f"{name} := to_{kind}({word}, {node.width});"
        signed = reads_signed(node) if node.op in (Op.LESS, Op.EQUAL, Op.MULTIPLY) else node.is_signed
        terms = [self.value(bits, signed) for bits in operands]
        if node.op in (Op.LESS, Op.EQUAL):
            test = f" {'<' if node.op is Op.LESS else '='} ".join(terms)
            return f'if {test} then {name} := "1"; else {name} := "0"; end if;'
        if node.op is Op.MULTIPLY:
            # Unlike a signed resize, an unsigned one just drops the high bits.
            product = _cast(" * ".join(terms), _kind(signed), "unsigned")
            return f"{name} := {_cast(f'resize({product}, {node.width})', 'unsigned', kind)};"
        return f"{name} {'<=' if node.op is Op.REGISTER else ':='} {f' {(INFIX | _LOGIC).get(node.op)} '.join(terms)};"

    def choice(self, node: Node) -> list[str]:
        def assigned(*terms: list[Bit]) -> list[str]:
            return [f"{self.net.names[node]} := {' + '.join(self.value(bits, node.is_signed) for bits in terms)};"]

        def either(condition: list[Bit], then: list[str], otherwise: list[str]) -> list[str]:
            lines = [f"if {self.test(condition[0])} then", *indented(then), "else", *indented(otherwise), "end if;"]
            return [" ".join(map(str.strip, lines))] if sum(map(len, lines)) < 100 else lines

        (condition,), a, b = self.net.operands(node)
        if node.op is Op.ADD_IF:
            return either(condition, assigned(*a, *b), assigned(*a))
        arms = (
            either(arm[0], assigned(arm[1]), assigned(arm[2])) if len(arm) > 1 else assigned(*arm) for arm in (a, b)
        )
        return either(condition, *arms)

    def test(self, bit: Bit) -> str:
        if bit.signal is None:
            return str(bit.inverted).lower()
        return f"{self.net.names[bit.signal]}({bit.place}) = '{int(not bit.inverted)}'"

    def value(self, bits: Sequence[Bit], signed: bool) -> str:
        """An expression of exactly these bits, of type signed or unsigned."""
        parts, width, kind = runs(bits), len(bits), _kind(signed)
        if len(parts) == 1 and parts[0].signal is None:
            number = wrapped(parts[0].value, width, signed)
            fits = number.bit_length() <= _INTEGER_BITS
            return f"to_{kind}({number}, {width})" if fits else f"{kind}'({self.part(parts[0], signed)})"
        if parts[0].signal is None and parts[0].value == 0:
            return _cast(f"resize({self.value(bits[: -parts[0].width], False)}, {width})", "unsigned", kind)
        if bits[-1].signal and width > 1 and bits[-2] == bits[-1]:
            kept = next((place + 2 for place in reversed(range(width)) if bits[place] != bits[-1]), 1)
            return _cast(f"resize({self.value(bits[:kept], True)}, {width})", "signed", kind)
        text = " & ".join(self.part(part, signed) for part in parts)
        return f"({text})" if len(parts) > 1 else text

    def part(self, run: BitRun, signed: bool) -> str:
        if run.signal is None:
            return f'"{run.value:0{run.width}b}"'
        if run.copies > 1:
            return self.value([Bit(run.signal, run.low, run.inverted)] * run.copies, signed)
        text = self.net.names[run.signal]
        have = "std_logic_vector" if text == "x" else _kind(run.signal.is_signed)
        text = _cast(text + f"({run.high} downto {run.low})" * (run.width < run.signal.width), have, _kind(signed))
        return f"(not {text})" if run.inverted else text
