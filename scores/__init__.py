"""How often the checker is right: on outside suites, on planted slips, and when spoiled."""
