"""One module a command: parse, call, render. The only importer of typer and rich."""
