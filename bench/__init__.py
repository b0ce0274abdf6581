"""Benchmarks and stress checks, on generated inputs and on loopback. They need Linux."""
