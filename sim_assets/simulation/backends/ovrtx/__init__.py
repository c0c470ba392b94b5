"""ovrtx 0.6, a renderer with no physics."""
