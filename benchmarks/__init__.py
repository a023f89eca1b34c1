"""Times every command as a whole process. Run: python -m benchmarks [GROUP ...]"""
