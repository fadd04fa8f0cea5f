"""The commands as functions: arguments in, a result out."""
