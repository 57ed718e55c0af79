"""gllim beside its peers, on the same data and in one run."""
