import re

import numpy as np

from nnunetv2_swinmamba.results.records import Frame, Record
from nnunetv2_swinmamba.results.report import Report


def page_of(folder, calibres, names=(), units=("px",)):
    report = Report(folder)
    record = Record()
    for number, calibre in enumerate(calibres):
        row = {"class": "vessel", "unit": units[number % len(units)], "calibre": calibre}
        name = dict(names).get(number, str(number))
        report.add(record, Frame(name=name, shape=(9, 9), measurements=[row], products=["overlay"]), "")
    return report.page([], [])


def test_an_outlier_leads_to_its_picture_and_the_page_stays_small(tmp_path):
    (tmp_path / "overlays").mkdir()
    (tmp_path / "overlays/z & #1.jpg").touch()
    calibres = [*np.random.default_rng(0).normal(8, 1, 5000), 900]
    page = page_of(tmp_path, calibres, {5000: "z & #1"})
    (chart,) = re.findall("<figure>.*?</figure>", page, re.DOTALL)
    assert '<a href="overlays/z%20%26%20%231.jpg">z &amp; #1</a>&nbsp;900' in chart
    assert len(chart) < 2000 and page.count("<article>") == 1000 and "only 1000 of the 5001" in page


def test_each_unit_has_its_own_chart_even_if_all_values_are_equal(tmp_path):
    page = page_of(tmp_path, [3.0] * 10, units=("px", "mm"))
    assert "median of 5: 3 px" in page and "median of 5: 3 mm" in page and "Outliers" not in page
    assert "<figure>" not in page_of(tmp_path, [3.0, 4.0])
