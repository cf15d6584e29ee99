from recon.cli import command

command()
