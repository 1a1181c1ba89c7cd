"""Making the forecasts that the store lacks."""
