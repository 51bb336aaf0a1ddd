"""What can be asked of draws: states, scores, forecasts and matrices."""
