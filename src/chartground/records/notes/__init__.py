"""Clinical notes and their sections."""
