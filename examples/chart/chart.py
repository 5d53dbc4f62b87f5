"""Plots each city's monthly temperatures from a CSV, and prints how far they range."""

import sys

import numpy
import pandas
from matplotlib.figure import Figure


def main(source: str, target: str) -> None:
    table = pandas.read_csv(source).pivot(index="month", columns="city", values="celsius")
    figure = Figure(figsize=(8, 4.5), dpi=100)
    axes = figure.subplots()
    for city, celsius in table.items():
        axes.plot(celsius, marker="o", label=city)
        print(f"{city}: mean {celsius.mean():.1f}, range {numpy.ptp(celsius.to_numpy()):.1f}")
    axes.set(title="Monthly temperature (made-up data)", xlabel="month", ylabel="°C")
    axes.legend()
    figure.savefig(target)


if __name__ == "__main__":
    main(*sys.argv[1:])
