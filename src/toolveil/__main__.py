from toolveil.cli import main

main()
