"""Training for area on a table: from typed columns to runs whose networks are circuits."""
