"""One module for each contender. `python -m benchmarks.contenders NAME` is its worker, and prints `ready`."""
