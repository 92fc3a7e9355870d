"""The published question sets, one file each."""
