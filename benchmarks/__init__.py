"""Run from the top of a clone. Without this file, the `benchmarks` package that pySBD installs would hide these."""
