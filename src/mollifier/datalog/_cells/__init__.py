"""What belongs in a cell of a table, learned from the cells around it."""
