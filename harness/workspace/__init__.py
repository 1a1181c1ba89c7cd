"""The user's code: finding it, loading it, telling when it has changed, and sending it to workers."""
