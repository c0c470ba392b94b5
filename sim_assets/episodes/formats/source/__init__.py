"""ManiGuard source episodes: the manifest, the recording on disk, its validation, reader and recorder."""
