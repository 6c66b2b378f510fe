"""Find the intermediate files that a results directory no longer needs."""
