from dualflat.cli.app import main

main()
