"""The review pages: what a home holds, to look through and correct in a browser."""
