"""One small interface to local and served language models."""
