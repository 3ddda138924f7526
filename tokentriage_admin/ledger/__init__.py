"""The storage layer: the decision log's rows, reading its files, the index and its queries."""
