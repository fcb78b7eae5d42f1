"""Real faults on a real cluster, and a check of what its clients saw. docs/faults.md describes it."""
