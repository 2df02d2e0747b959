"""Row programs as Triton kernels, for CUDA."""
