from sessionctl.cli.main import main

main()
