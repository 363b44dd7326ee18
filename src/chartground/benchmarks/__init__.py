"""The benchmark folder, its audit, and one subpackage for each kind of benchmark."""
