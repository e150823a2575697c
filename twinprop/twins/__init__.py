"""Hold one implementation against another: our twins, a user's pair, or a submission."""
