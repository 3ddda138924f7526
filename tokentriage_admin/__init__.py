"""A dashboard and command line over an LLM router's decision log."""
