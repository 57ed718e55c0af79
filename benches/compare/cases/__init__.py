"""One module of cases for each table."""
