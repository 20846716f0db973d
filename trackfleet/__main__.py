from trackfleet.cli import main

main()
