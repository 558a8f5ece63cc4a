"""Fine-tune distilgpt2's activations, save them both ways, and measure the loss again in new processes.

python benchmarks/reload.py    # downloads distilbert/distilgpt2 from Hugging Face, unless --model names a folder
"""

import argparse
import subprocess
import sys
import tempfile
from pathlib import Path

import torch
from replace import read_windows
from transformers import AutoModelForCausalLM

import knotsmith as ks

WAYS = {
    "ks.nn.load": lambda name, folder: ks.nn.load(AutoModelForCausalLM.from_pretrained(name), folder / "tuned"),
    "ks.nn.from_pretrained": lambda name, folder: ks.nn.from_pretrained(AutoModelForCausalLM, folder / "pretrained"),
    "from_pretrained alone": lambda name, folder: AutoModelForCausalLM.from_pretrained(folder / "pretrained"),
}


@torch.no_grad()
def show_loss(label, model, windows):
    print(f"{label:24}{model.eval()(windows[:2], labels=windows[:2]).loss.item():.9f}", flush=True)


def fine_tune(model, windows, steps):
    model.requires_grad_(False)
    ks.nn.replace_activations(model, calibration=windows[2:4])
    optimizer = torch.optim.Adam([parameter for parameter in model.parameters() if parameter.requires_grad], lr=3e-3)
    for window in windows[2 : 2 + steps].split(1):
        model(window, labels=window).loss.backward()
        optimizer.step()
        optimizer.zero_grad()


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--model", default="distilbert/distilgpt2")
    parser.add_argument("--steps", type=int, default=20)
    parser.add_argument("--picture", help="a file for the learned curves of the first layer")
    parser.add_argument("--open", nargs=2, help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    windows = read_windows(arguments.model)
    if arguments.open:
        way, folder = arguments.open
        try:
            show_loss(way, WAYS[way](arguments.model, Path(folder)), windows)
        except ValueError as error:
            print(f"{way:24}refused: {error}")
        return

    model = AutoModelForCausalLM.from_pretrained(arguments.model)
    show_loss("original", model, windows)
    fine_tune(model, windows, arguments.steps)
    show_loss("fine-tuned", model, windows)
    if arguments.picture:
        model.transformer.h = (blocks := model.transformer.h)[:1]
        ks.nn.plot_activations(model, windows[:2]).savefig(arguments.picture)
        model.transformer.h = blocks
    with tempfile.TemporaryDirectory() as folder:
        ks.nn.save(model, Path(folder, "tuned"))
        model.save_pretrained(Path(folder, "pretrained"))
        for way in WAYS:
            subprocess.run([sys.executable, __file__, "--model", arguments.model, "--open", way, folder], check=True)


if __name__ == "__main__":
    main()
