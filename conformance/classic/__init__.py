"""The classic GPU delegate as a judge: its parser, which all its back ends share, and OpenGL."""
