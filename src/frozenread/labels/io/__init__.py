"""Reading and writing of label files."""
