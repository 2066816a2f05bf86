"""The official metrics of benchmarks."""
