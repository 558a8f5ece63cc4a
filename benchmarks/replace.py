"""Replace every GELU in distilgpt2, and compare perplexity and the time of a training step with the original's.

python benchmarks/replace.py    # downloads distilbert/distilgpt2 from Hugging Face, unless --model names a folder
"""

import argparse
import copy
import math
import statistics
import time
from pydoc_data.topics import topics

import torch
from transformers import AutoModelForCausalLM, AutoTokenizer

import knotsmith as ks

LENGTH = 128


def read_windows(model_name):
    """Python's own help pages as (windows, LENGTH) tokens."""
    tokenizer = AutoTokenizer.from_pretrained(model_name)
    tokens = tokenizer("\n".join(topics[name] for name in sorted(topics))[:100_000], verbose=False).input_ids
    return torch.tensor(tokens[: len(tokens) // LENGTH * LENGTH]).view(-1, LENGTH)


@torch.no_grad()
def perplexity(model, windows):
    model.eval()
    return math.exp(statistics.mean(model(window, labels=window).loss.item() for window in windows.split(1)))


def step_seconds(models, batch, rounds):
    """Each model's median over AdamW steps taken in turn, after one to warm up."""
    optimizers = [torch.optim.AdamW(model.train().parameters(), lr=1e-5, fused=True) for model in models]
    times = [[] for _ in models]
    for _ in range(rounds + 1):
        for model, optimizer, taken in zip(models, optimizers, times, strict=True):
            start = time.perf_counter()
            model(batch, labels=batch).loss.backward()
            optimizer.step()
            optimizer.zero_grad()
            taken.append(time.perf_counter() - start)
    return [statistics.median(taken[1:]) for taken in times]


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--model", default="distilbert/distilgpt2")
    parser.add_argument("--windows", type=int, default=64, help=f"of {LENGTH} tokens for perplexity; 0 skips it")
    parser.add_argument("--rounds", type=int, default=7, help="timed training steps for each model; 0 skips them")
    arguments = parser.parse_args()

    windows = read_windows(arguments.model)
    original = AutoModelForCausalLM.from_pretrained(arguments.model)
    replaced = copy.deepcopy(original)
    print(ks.nn.replace_activations(replaced, calibration=windows[:2]))

    if arguments.windows:
        unseen = windows[2 : 2 + arguments.windows]
        before, after = (perplexity(model, unseen) for model in (original, replaced))
        print(f"perplexity on {unseen.numel():,} other tokens: {before:.4f} -> {after:.4f} ({after / before - 1:+.4%})")
    if arguments.rounds:
        before, after = step_seconds([original, replaced], windows[:2], arguments.rounds)
        setting = f"2 × {LENGTH} tokens, {torch.get_num_threads()} threads"
        print(f"training step, {setting}: {before:.3f} s -> {after:.3f} s ({after / before - 1:+.1%})")


if __name__ == "__main__":
    main()
