"""The size of a bank against that of separate units, by Yosys, and the time and memory that a whole layer takes.

python benchmarks/banks.py functions gelu silu sigmoid tanh --format s16.12
python benchmarks/banks.py layer --curves 384 3072
"""

import argparse
import resource
import statistics
import time

import knotsmith as ks


def lut4(design):
    return design.synthesize(families="ice40", timing=False).lut4


def functions(options):
    form = options.format or "s16.12"
    bank = ks.compile(options.names, form, form)
    shared, separate = lut4(bank), [lut4(ks.compile(name, form, form)) for name in options.names]
    print(f"{bank.winner}\nworst error {bank.max_error_ulp:.6f} ULP")
    print(f"one unit {shared} LUT4s; separate {' + '.join(map(str, separate))}; ratio {shared / sum(separate):.2f}")


def trained(channels):
    """The activation of a wide network, after it has learned to imitate a narrow, random one."""
    import torch
    from torch import nn

    torch.manual_seed(0)
    teacher = nn.Sequential(nn.Linear(16, 32), nn.Tanh(), nn.Linear(32, 4))
    layer = ks.nn.Spline(channels, init="gelu")
    model = nn.Sequential(nn.Linear(16, channels), layer, nn.Linear(channels, 4))
    optimizer = torch.optim.Adam(model.parameters(), lr=1e-3)
    for _ in range(300):
        x = 3 * torch.randn(128, 16)
        optimizer.zero_grad()
        (model(x) - 10 * teacher(x).detach()).square().mean().backward()
        optimizer.step()
    return layer


def layer(options):
    form = options.format or "s12.8"
    ks.compile(["tanh", "gelu"], "s6.3", "s6.3", memory="ram", effort="quick")  # loads the compiled kernels
    for channels in options.curves:
        spline = trained(channels)
        start, cpu = time.perf_counter(), time.process_time()
        bank = ks.compile(spline, form, form, write_port=options.write_port)
        seconds, cpu = time.perf_counter() - start, time.process_time() - cpu
        megabytes = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
        print(f"{channels} curves: {seconds:.1f} s ({cpu:.1f} s of CPU), peak {megabytes:.0f} MB; {bank.winner}")
        print(f"  worst error {bank.max_error_ulp:.6f} ULP; RAM {bank.ram_bits:,} bits in {bank.ram_words:,} words")
        if options.own:
            logic = lut4(bank)
            own = [lut4(ks.compile(spline.curve(k * channels // options.own), form, form)) for k in range(options.own)]
            print(
                f"  logic {logic} LUT4s; own circuits {own}; ratio to their median {logic / statistics.median(own):.2f}"
            )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("job", choices=["functions", "layer"])
    parser.add_argument("names", nargs="*", default=["gelu", "silu", "sigmoid", "tanh"])
    parser.add_argument("--format")
    parser.add_argument("--curves", type=int, nargs="+", default=[3072])
    parser.add_argument("--own", type=int, default=5, help="curves to compile alone, for comparison; 0 skips Yosys")
    parser.add_argument("--write-port", action="store_true")
    arguments = parser.parse_args()
    {"functions": functions, "layer": layer}[arguments.job](arguments)
