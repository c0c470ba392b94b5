"""The recorded-state replay that comes with ManiGuard."""
