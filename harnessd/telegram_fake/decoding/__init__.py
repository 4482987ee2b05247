"""Measures, scales and converts uploaded pictures, sound and video."""
