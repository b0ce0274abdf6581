from turnfold.cli import main

main(prog_name="turnfold")
