"""Losses, one training loop, and one file for each method."""
