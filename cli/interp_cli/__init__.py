"""The `interp` command: parse, call the library, print."""
