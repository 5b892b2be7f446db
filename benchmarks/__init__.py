"""Timings beside PyTorch and NumPy peers. Run `python -m benchmarks --help`."""
