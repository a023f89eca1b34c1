"""Running sessionctl every day, through the machine's own scheduler.

`job` says what is to be run. Each other module is one scheduler, as scheduler.py describes.
"""
