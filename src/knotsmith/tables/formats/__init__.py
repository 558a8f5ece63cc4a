"""From a file to a `Body`: the cells of its rows of data, column by column, without blank rows and comments."""
