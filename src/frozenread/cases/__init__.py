"""Case records, their images, the SQLite store and the PDF report."""
