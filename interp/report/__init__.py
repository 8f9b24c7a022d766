"""The HTML page, and saving results to files."""
