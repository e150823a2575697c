"""Time any number of twins over a range of sizes, once they are shown to agree."""
