"""Reading tables, writing folders whole, and reporting bad input."""
