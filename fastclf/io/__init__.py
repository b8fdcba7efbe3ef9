"""Read and write tables and model files."""
