"""Transformers models on this machine. Importing a module here imports torch."""
