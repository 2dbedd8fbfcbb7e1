from modelvouch.cli import main

main()
