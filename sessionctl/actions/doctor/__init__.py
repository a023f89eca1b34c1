"""What is on the disk, what could go, and what is wrong."""
