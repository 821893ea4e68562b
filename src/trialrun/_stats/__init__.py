"""Pure statistics, on the standard library alone. No I/O."""
