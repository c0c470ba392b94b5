"""JPEG, video, GIF, contact sheets and plots. Nothing here knows of episodes."""
