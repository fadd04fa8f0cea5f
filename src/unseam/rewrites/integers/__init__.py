"""Rewrites for chips that have no floats: they bring into integers what a converter left out."""
