from chartground.cli.main import main

main()
