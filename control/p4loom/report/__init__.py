"""Shows a result: in the terminal, as JSON and CSV files, and as one HTML page."""
