"""The Web Platform Tests' WebNN cases, as JSON, run through the public API of `unseam.webnn`."""
