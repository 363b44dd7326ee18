"""Offline pages and plots."""
