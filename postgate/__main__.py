from postgate.cli import main

main()
