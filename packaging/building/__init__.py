"""The steps of packaging/build."""
