"""The `knotsmith` command. Command modules import the library inside their functions, to keep `--help` quick."""

from knotsmith.cli.app import main

__all__ = ["main"]
