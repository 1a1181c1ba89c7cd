"""The classical smoothing methods: exponential smoothing, Theta and Croston's method."""
