"""Where the competitions' files are: addresses pinned to a commit, and hashes."""

from harness.data.downloads import Remote


def _github(name: str, repository: str, commit: str, path: str, sha256: str | None) -> Remote:
    return Remote(name, f"https://raw.githubusercontent.com/{repository}/{commit}/{path}", sha256)


M3_ENTRANTS = _github(
    "Mcomp/M3Forecast.rda",
    "robjhyndman/Mcomp",
    "34f3b412824375aa337736b1f1e64a6990b7d123",
    "data/M3Forecast.rda",
    "8ce73664688b00f1cb07ecba44e1e3258e17ac4493695ba239b67a798818f469",
)
NN3 = _github(
    "tscompdata/nn3.rda",
    "robjhyndman/tscompdata",
    "668b3451c17de3fbae399c9c77362932b5f4637a",
    "data/nn3.rda",
    "1f2358c66b528db8b4c4da925abd0f2c117d2d014b8e4efb2f71c108c6324ca8",
)
NN5 = _github(
    "monash/nn5_daily_dataset_with_missing_values.tsf",
    "JonathanBechtel/time-series-ensembles",
    "cf81f944d963d059c3fb36e99c828e34ecd13e4a",
    "data/nn5_daily_dataset_with_missing_values.tsf",
    "11d905783e726fbfe3317a037fa44ee940617dbcc05ffa1f489c09589ae25c7b",
)
MONEY_US = _github(
    "Ecdat/MoneyUS.rda",
    "cran/Ecdat",
    "e2ae1b8c2a4f5b08446a965c7f7b98568162bb32",
    "data/MoneyUS.rda",
    "205e99b73c0625b42067c622629c4527c770c9ebcb9c61857abba2fbcf86d32a",
)

# The other groups' hashes are not known; their series are counted instead.
_M4_HASHES = {
    "Hourly-train": "ea59b7783573c49077a835ab6465c7d66f1474783360f310988a9a737fbca62f",
    "Hourly-test": "71a57fccb15e534d973626ada4fb87febf789e9317715b7cc6dd3b5f90db6f42",
    "Weekly-train": "d478d3f6ed673e6ed3c2cb0fbed5425f72eedd51318ebebeb0b5ecfcefc37714",
    "Weekly-test": "3b2bc4be8e636e802260dcd843ca3c5da40536a1fbe1ecb3229a97dae4f44688",
}


def m4(group: str) -> tuple[Remote, ...]:
    """The training file and the test file."""
    return tuple(
        _github(
            f"M4-methods/{stem}.csv",
            "Mcompetitions/M4-methods",
            "6c1067e5a57161249b17289a565178dc7a3fb3ca",
            f"Dataset/{part.title()}/{stem}.csv",
            _M4_HASHES.get(stem),
        )
        for part in ("train", "test")
        for stem in [f"{group.title()}-{part}"]
    )
