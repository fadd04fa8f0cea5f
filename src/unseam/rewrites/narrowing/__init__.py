"""Element types that a target lacks, replaced by ones that it has."""
