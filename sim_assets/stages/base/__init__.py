"""What an asset's module is written with: the declaration, and the mechanism that keeps a partition current."""
