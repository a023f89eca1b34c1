"""Lines for people to paste into their shell."""

import re
import shlex
from collections.abc import Mapping, Sequence

from sessionctl.system import native

# A word, a plain path or a UUID, which PowerShell takes for neither a number nor an option.
_PLAIN = re.compile(r"[A-Za-z][\w:\\./-]*|[0-9a-f]{8}(-[0-9a-f]+){4}", re.ASCII)


def powershell_quote(text: str) -> str:
    # PowerShell also ends a string at a typographic single quote.
    return "'" + "".join(c * 2 if c in "'‘’‚‛" else c for c in text) + "'"


def quote(text: str) -> str:
    """One argument. Quoted only where it must be, so that most lines suit cmd.exe too."""
    if native.NAME == "windows":
        return text if _PLAIN.fullmatch(text) else powershell_quote(text)
    return shlex.quote(text)


def set_variable(name: str, value: str) -> str:
    if native.NAME == "windows":
        persist = f"[Environment]::SetEnvironmentVariable('{name}', $env:{name}, 'User')"
        return f"$env:{name} = {powershell_quote(value)}; {persist}"
    return f"export {name}={quote(value)}"


def ask_variable(name: str) -> str:
    """Prompts for a secret, so that it stays out of the history, and sets it in this shell only."""
    if native.NAME == "windows":
        return f"$env:{name} = Read-Host {name}"
    return f"printf '{name}: '; stty -echo; read -r {name}; stty echo; echo; export {name}"


def make_folder(path: str) -> str:
    if native.NAME == "windows":
        return f"$null = [IO.Directory]::CreateDirectory({powershell_quote(path)})"
    return f"mkdir -p {operand(path)}"


def move(source: str, target: str) -> str:
    """Never overwrites."""
    if native.NAME == "windows":
        return f"Move-Item -LiteralPath {quote(source)} -Destination {quote(target)}"
    return f"mv -n -- {quote(source)} {quote(target)}"


def in_turn(first: str, *others: str) -> str:
    """One line that stops at the first command to fail."""
    if native.NAME == "windows":  # Windows PowerShell 5 has no &&
        return f"{first}; if ($?) {{ {in_turn(*others)} }}" if others else first
    return " && ".join((first, *others))


def operand(text: str) -> str:
    """A quoted argument that no option parser takes for an option."""
    return ("-- " if text.startswith("-") else "") + quote(text)


def change_folder(path: str) -> str:
    if native.NAME == "windows":
        return f"Set-Location -LiteralPath {quote(path)}"
    return f"cd {operand(path)}"


def run(arguments: Sequence[str], environment: Mapping[str, str]) -> str:
    """A program with its arguments, and variables whose names need no quoting."""
    words = " ".join(map(quote, arguments))
    if native.NAME == "windows":
        settings = [f"$env:{name} = {powershell_quote(v)}; " for name, v in environment.items()]
        return f"{''.join(settings)}& {words}"
    return "".join(f"{name}={quote(value)} " for name, value in environment.items()) + words
