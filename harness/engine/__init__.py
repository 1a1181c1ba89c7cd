"""Plan the work, run it on Dask, guard it and store it."""
