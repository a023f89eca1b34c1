"""Lines for people to paste into their shell."""

import shlex

from sessionctl.system import native


def powershell_quote(text: str) -> str:
    # PowerShell also ends a string at a typographic single quote.
    return "'" + "".join(c * 2 if c in "'‘’‚‛" else c for c in text) + "'"


def quote(text: str) -> str:
    return powershell_quote(text) if native.NAME == "windows" else shlex.quote(text)


def set_variable(name: str, value: str) -> str:
    if native.NAME == "windows":
        persist = f"[Environment]::SetEnvironmentVariable('{name}', $env:{name}, 'User')"
        return f"$env:{name} = {quote(value)}; {persist}"
    return f"export {name}={quote(value)}"


def operand(text: str) -> str:
    """A quoted argument that no option parser takes for an option."""
    return ("-- " if text.startswith("-") else "") + quote(text)
