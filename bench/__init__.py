"""Benchmarks: ratios beside a peer, measured in one run."""
