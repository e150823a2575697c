"""Turn code as people write it into the checker's one problem, a file for each form."""
