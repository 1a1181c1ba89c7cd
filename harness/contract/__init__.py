"""What a method is, what it is asked and what it must return, and the one place that calls it."""
