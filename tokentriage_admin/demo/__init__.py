"""Synthetic traffic, decided by the real evaluator, and the example drafts that go with it."""
