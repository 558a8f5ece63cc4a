"""The types that every other package shares. Import each from its own module."""
