from unseam.cli import main

main(prog_name="unseam")
