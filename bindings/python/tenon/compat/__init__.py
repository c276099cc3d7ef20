"""The names of the systems that Tenon replaces, one module for each."""
