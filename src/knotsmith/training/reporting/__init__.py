"""What a user is told about a trained model: its measures, the effect of each column, and the page."""
