"""The benchmarks. This file makes them a package, so that mypy tells their names from e2e's."""
