"""The standard methods of macroeconomics and finance."""
