"""The user's code: finding it, loading it, noticing changes, and sending it to workers."""
