"""Channels-last rewrites, activation checkpointing and early exit."""
