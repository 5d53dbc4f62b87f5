"""The benchmarks. docs/performance.md gives the method."""
