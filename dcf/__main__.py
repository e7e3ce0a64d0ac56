from dcf.cli import main

main()
