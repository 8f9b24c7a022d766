"""The fused engine: a C kernel for the forward pass, the backward pass and AdamW, built on first use.

Read `kernel.c` for the model, `layers.h` for its operations, and `vectors.h` for the products under them.
`build.py` compiles it, and `check.py` holds each new build to the reference engine.
"""
