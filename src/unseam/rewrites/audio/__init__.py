"""Complex numbers, Fourier transforms and the front ends of audio models."""
