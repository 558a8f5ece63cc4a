"""Self-checking test benches for the three languages. `vectors.py` makes the files that they read."""

from knotsmith.emit.c import interface
from knotsmith.emit.ports import offsets, write_ports
from knotsmith.emit.templates import render
from knotsmith.emit.top import Top
from knotsmith.emit.vectors import file_names


def benches(top: Top) -> dict[str, str]:
    """The HDL benches drive the ports that the user gets. C has no ports, so its bench takes one row at a time."""
    name, circuit, stream, files = top.name, top.circuit, top.stream, file_names(top)
    common = interface(circuit, name) | {"stages": circuit.stages, "tied_low": write_ports(circuit)}
    if stream:
        template = "stream_bench"
        fields = {
            "inputs": files.inputs,
            "outputs": files.outputs,
            "in_bits": stream.inputs.width,
            "user_bits": stream.user_bits,
            "out_bits": stream.outputs.width,
            # Long enough for a result to reach the output, with words behind it.
            "filled": stream.latency + 2 * stream.inputs.words + 4,
        }
    else:
        template, fields = "bench", _sizes(top, top.options.lanes) | {"vectors": files.lanes}
    hdl = {f"{name}_tb.{language}": render(f"{template}.{language}", common | fields) for language in ("v", "vhd")}
    return hdl | {f"{name}_tb.c": render("bench.c", common | _sizes(top, 1) | {"vectors": files.rows})}


def _sizes(top: Top, lanes: int) -> dict[str, object]:
    """A bench's x holds a bank's select above the data."""
    circuit = top.circuit
    x_bits, y_bits = (lanes * offsets(formats)[-1] for formats in (circuit.input_formats, circuit.output_formats))
    bits = {"x_bits": x_bits, "y_bits": y_bits, "data_bits": x_bits - lanes * circuit.select_bits}
    return {**bits, "x_digits": -(-x_bits // 4), "y_digits": -(-y_bits // 4)}
