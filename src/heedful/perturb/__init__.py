"""Task in, other task out: swap, corrupt, paraphrase."""
