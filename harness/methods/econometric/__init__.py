"""The standard entrants of macroeconomics and finance."""
