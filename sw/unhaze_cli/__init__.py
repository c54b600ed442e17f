"""The `unhaze` command."""
