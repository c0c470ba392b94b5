"""One module per asset, named after it. Nothing here knows of Dagster."""
