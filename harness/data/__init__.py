"""Series in memory, the catalogue of data sets, and the cut between history and test."""
