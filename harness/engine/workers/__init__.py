"""Where methods run: in this process, or in guarded children of Dask's workers."""
