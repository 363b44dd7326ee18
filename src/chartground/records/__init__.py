"""Hospital tables and notes as admissions with time-stamped events."""
