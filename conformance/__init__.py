"""Generated graphs, put to the real delegates, to keep the rules true."""
