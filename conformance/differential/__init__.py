"""A search for graphs on which a default `fix` changes the answers, judged by stock LiteRT."""
