"""The CPU kernels. `launch` is the way in; `tiling` divides a tensor, `loops` walks it, `vector` does the sums."""
