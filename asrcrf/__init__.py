"""Speech recognition with conditional random fields."""
