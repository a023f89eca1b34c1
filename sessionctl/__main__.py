"""The entry point."""

from sessionctl import import_lazily


def main() -> None:
    import_lazily()
    from sessionctl.cli import main as cli

    cli.main()


if __name__ == "__main__":
    main()
