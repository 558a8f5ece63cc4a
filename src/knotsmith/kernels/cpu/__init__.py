"""The CPU kernels.

| file | job |
|---|---|
| `launch` | the way in: an evaluator for one layout of tensor, which takes one of the two routes below |
| `product`, `tiling`, `loops` | with many elements to a curve: tabulate every curve, then walk the tensor in blocks |
| `direct` | with few: work out only the table rows on which the elements fall |
| `vector` | the inner loop of both routes |
| `instructions`, `tasks` | writing LLVM vector code; compiling it, and running it on PyTorch's threads |
"""
