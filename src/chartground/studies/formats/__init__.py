"""The study of formats: which way of teaching an update transfers to real cases."""
