"""The transition store on the device, and the episodes and readers that fill it."""
