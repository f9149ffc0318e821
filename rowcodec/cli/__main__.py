from rowcodec.cli import main

main()
