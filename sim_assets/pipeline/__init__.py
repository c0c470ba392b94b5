"""What each asset does to a home, as plain functions that know nothing of Dagster."""
