from gen_testing.cli import main

main(prog_name="gen-testing")
