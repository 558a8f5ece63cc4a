"""From a table to the arrays that training reads: its columns, the split of its rows, and their encoding."""
