"""`python -m frozenread`."""

from frozenread.cli.main import main

main()
