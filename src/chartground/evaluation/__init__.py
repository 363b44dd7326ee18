"""Running models on benchmarks, and the statistics of the results."""
