"""Predictions that another system made: scoring them, and putting them on a board. No torch here."""
