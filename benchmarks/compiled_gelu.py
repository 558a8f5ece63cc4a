"""distilgpt2's perplexity with every GELU replaced by a compiled unit, and the share of inputs that saturate.

python benchmarks/compiled_gelu.py    # downloads distilbert/distilgpt2 from Hugging Face, unless --model names a folder
"""

import argparse
import copy

from replace import LENGTH, perplexity, read_windows
from transformers import AutoModelForCausalLM

import knotsmith as ks


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--model", default="distilbert/distilgpt2")
    parser.add_argument("--windows", type=int, default=32, help=f"of {LENGTH} tokens")
    units = ["s12.8", "s12.7", "s12.6", "s12.7:correct"]
    parser.add_argument("--units", nargs="+", default=units, help="FORMAT or FORMAT:ROUNDING, for input and output")
    arguments = parser.parse_args()

    windows = read_windows(arguments.model)[2 : 2 + arguments.windows]
    original = AutoModelForCausalLM.from_pretrained(arguments.model)
    before = perplexity(original, windows)
    print(f"float32: perplexity {before:.3f} on {windows.numel():,} tokens")
    for unit in arguments.units:
        form, _, rounding = unit.partition(":")
        model = copy.deepcopy(original)
        compiled = ks.nn.compile_activations(model, form, form, rounding=rounding or "faithful")
        after = perplexity(model, windows)
        print(f"\n{unit}: perplexity {after:.3f} ({after / before - 1:+.3%}), {compiled.saturated_share:.4%} saturate")
        print(compiled)


if __name__ == "__main__":
    main()
