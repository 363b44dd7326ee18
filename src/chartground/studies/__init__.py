"""Jobs that chain building, training, scoring and reporting."""
