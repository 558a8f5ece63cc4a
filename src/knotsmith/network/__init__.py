"""A trained network as one integer circuit, and as C.

| part | its job |
|---|---|
| `importers`, `floating` | users' models as a float network |
| `quantizing` | from that to an integer network |
| `neuron`, `integer`, `saved` | the integer network: its specification, evaluation and file form |
| `lowering`, `sharing`, `sums` | the integer network as a circuit |
| `firmware` | the integer network as C |
| `compiled`, `design`, `page`, `driver` | what users hold, and `compile_network` |

This file imports none of them, so that predicting with an integer network does not load the compiler.
"""
