"""What every layer needs: errors, names, parsing of settings, locks, atomic files and progress."""
