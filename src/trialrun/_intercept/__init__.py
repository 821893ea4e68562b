"""Front doors: patches of HTTP libraries that hand their model calls to the pipeline."""
