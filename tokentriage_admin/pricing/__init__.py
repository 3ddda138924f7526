"""The price catalog, money, and the cost of a call."""
