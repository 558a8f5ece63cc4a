"""The Triton kernels. `launch` is the way in; `tiling` divides a tensor, and `program` runs on the GPU."""
