"""Anchor fitting."""
