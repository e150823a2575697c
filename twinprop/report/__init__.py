"""What a check found, as plain values; and their text and pictures."""
