"""The built-in studies: for each, a declaration and a CSV file of the published figures."""
