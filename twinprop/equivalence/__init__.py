"""Hold one implementation of anything against another, allowing for their rounding."""
