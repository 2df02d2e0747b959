"""Row programs as machine code for the CPU, through LLVM."""
