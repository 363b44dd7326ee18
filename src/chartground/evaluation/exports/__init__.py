"""Benchmarks for other tools: Inspect, lm-eval, TRL and any harness that reads JSON Lines."""
