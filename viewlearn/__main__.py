from viewlearn.cli import command

command()
