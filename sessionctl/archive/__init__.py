"""Packing sessions away without loss, and bringing them back."""
