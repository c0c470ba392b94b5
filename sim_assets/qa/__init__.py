"""Captures, image metrics, QA reports and diff GIFs."""
