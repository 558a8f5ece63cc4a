import re
import subprocess
import xml.etree.ElementTree as ET

import matplotlib
import numpy as np
import pytest

from knotsmith import report

HOSTILE = "<script>alert(1)</script> $\\oops{$ & 日本"


@pytest.fixture(scope="module")
def figure():
    x = np.linspace(-8, 8, 100_001)
    exact = np.tanh(x)
    return report.error_figure(
        x, exact, np.round(exact * 64) / 64, 1 / 64, unit=1 / 64, labels=(HOSTILE, "_fit"), breakpoints=[-1, 0, 1]
    )


@pytest.fixture(scope="module")
def html(figure):
    blocks = [
        HOSTILE,
        report.Picture(report.to_svg(figure), HOSTILE),
        report.Table([HOSTILE, *"abcdefghijkl"], [[HOSTILE, *[123456] * 11, None]] * 600, HOSTILE, highlight=[0]),
        report.Facts({HOSTILE: "w" * 300}),
    ]
    sections = [report.Section(HOSTILE, blocks)]
    return report.page(HOSTILE, "The verdict.", sections, headline={HOSTILE: 0.94321}, command="c" * 300 + HOSTILE)


def test_users_text_stays_text_and_nothing_is_fetched(html):
    assert "<script" not in html
    assert "$\\oops{$" in html
    assert not re.search(r"https?:|<link(?! rel=\"icon\" href=\"data)|src=", html)


def test_the_verdict_comes_first_and_long_tables_say_what_they_leave_out(html):
    assert html.index("The verdict.") < html.index("0.9432<") < html.index("<svg") < html.index("Reproduce")
    assert "first 500 of 600 rows" in html


def in_chromium(folder, pages):
    """For each page, narrow and then wide: pixels of sideways scroll, its scripts and outside files, its pictures."""
    measure = (
        "const page = this.contentDocument.documentElement, count = (kinds) => page.querySelectorAll(kinds).length;"
        "this.title = [page.scrollWidth - page.clientWidth, count('script, [src]'), count('figure svg')]"
    )
    frames = [f'<iframe src="{page}" width="{w}" onload="{measure}"></iframe>' for page in pages for w in (360, 1400)]
    (folder / "frame.html").write_text("".join(frames))
    flags = ["--headless", "--no-sandbox", "--allow-file-access-from-files", "--disable-background-networking"]
    command = ["chromium", *flags, f"--user-data-dir={folder}", "--dump-dom", (folder / "frame.html").as_uri()]
    dom = subprocess.run(command, capture_output=True, text=True, timeout=300).stdout
    return [tuple(map(int, found.split(","))) for found in re.findall(r'title="([\d,]+)"', dom)]


@pytest.mark.needs("chromium")
def test_the_page_never_scrolls_sideways(html, tmp_path):
    (tmp_path / "page.html").write_text(html)
    assert in_chromium(tmp_path, ["page.html"]) == [(0, 0, 1)] * 2


@pytest.mark.needs("chromium")
def test_every_commands_page_fits_a_phone_and_keeps_names_as_text(command, tmp_path):
    data, name = "<img src=a>.csv", "<script>y</script>"
    (tmp_path / data).write_text(f"<img src=b>,{name}\n" + "".join(f"{n},{n * n / 700}\n" for n in range(60)))
    small = ("--target", name, "--hidden", 2, "--steps", 20)
    commands = {
        "fit": ("fit", data, "--atol", 0.1, "--name", "fit"),
        "unit": ("compile", data, "--input", "u6.0", "--output", "u6.3", "--effort", "quick"),
        "run": ("train", data, *small),
        "study": ("study", data, *small, "--seeds", 2, "--activations", "tanh", "hermite"),
        "network": ("compile", "run", "--bits", 4),
    }
    for folder, words in commands.items():
        assert command(*words, "--out", folder).status == 0
    pages = [page.relative_to(tmp_path) for folder in commands for page in (tmp_path / folder).glob("*.html")]
    seen = in_chromium(tmp_path, pages)
    assert [(spill, foreign, pictures > 0) for spill, foreign, pictures in seen] == [(0, 0, True)] * 10


def test_decimation_keeps_a_spike_one_sample_wide():
    values = np.zeros(1_000_003)
    values[[123_457, 123_458, 999_999]] = 5, np.nan, -7
    kept = report.decimate(values)
    assert len(kept) < 1300
    assert {0, 123_457, 999_999, 1_000_002} <= set(kept)


def test_a_saved_picture_is_well_formed(figure):
    assert ET.fromstring(report.to_svg(figure)).tag.endswith("svg")


def test_log_axes_have_plain_labels_whatever_the_users_settings():
    with matplotlib.rc_context({"text.usetex": True}):
        with report.canvas(columns=2) as (figure, (wide, narrow)):
            wide.loglog([1, 1e4], [1e-3, 1])
            narrow.loglog([200, 700], [1, 2])
        labels = re.findall(r">([^<]+)</text>", report.to_svg(figure))
    assert {"0.001", "1000", "300"} <= set(labels)
    assert "5000" not in labels
    assert not any("$" in label for label in labels)
