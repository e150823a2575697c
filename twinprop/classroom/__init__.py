"""Grade many files, each in a process of its own, so that one can cost only its own row."""
