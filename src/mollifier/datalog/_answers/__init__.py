"""What inference gives back, as data that prints in a terminal and in a notebook."""
