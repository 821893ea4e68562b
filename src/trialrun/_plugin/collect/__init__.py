"""Collection: from an item's markers, parameters and baselines to its `TestSpec`."""
