"""Drafts: their schema, their conditions, and the evaluator that compiles them to SQL."""
