"""Model directories: the manifest, loading with hash verification, and the user's registry."""
