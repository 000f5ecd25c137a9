"""The acceptance checks, a module for each subject."""
