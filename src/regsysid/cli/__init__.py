"""The regsysid command."""
