"""What is known of the items: popularity, neighbours and attributes, and the tables of items."""
