import pandas as pd

from skcellmix.cli import main


def run(command):
    assert main(command.split() if isinstance(command, str) else list(map(str, command))) == 0
    return pd.read_csv("out.tsv", sep="\t", index_col=0)
