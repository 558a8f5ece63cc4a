"""Training for area: a search for the most accurate integer network that fits a budget."""
