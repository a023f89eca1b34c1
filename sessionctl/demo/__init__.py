"""Made-up homes in the programs' own formats, for the demo, the tests and the benchmarks."""
