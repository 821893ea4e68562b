"""Messages, usage, the trace, check results and errors. No I/O."""
