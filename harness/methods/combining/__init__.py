"""Methods that are made from other methods' forecasts."""
