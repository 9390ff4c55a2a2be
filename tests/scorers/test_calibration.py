"""Reading a stated confidence, and the calibration error that follows from it."""

import pytest
from proctor.scorers.replies import confidence

from proctor.benchmarks.hle import calibration
from proctor.core.record import Record


@pytest.mark.parametrize(
    ("reply", "percent"),
    [
        ("**Confidence:** 92.5%", 92.5),
        ("Confidence: 10%\nNo, wait.\nConfidence: 0.8", 80),
        ("confidence: 1%", 1),
        ("Confidence: 7/10", 70),
        ("Confidence: 250%", None),
        ("a 95% confidence interval", None),
    ],
)
def test_stated_confidence(reply, percent):
    assert confidence(reply) == percent


def records(count, percent, right, status="valid_scored"):
    return [
        Record(
            task_id=str(n),
            score_status=status,
            correct=n < right,
            score_metadata={"confidence": percent},
        )
        for n in range(count)
    ]


def test_error_in_the_top_bin_counts_except_in_the_official_variant():
    found = calibration(records(100, 20, 20) + records(100, 100, 40))
    assert found["calibration_error"] == pytest.approx((0.5 * 0.6**2) ** 0.5)
    assert found["calibration_error_official"] == pytest.approx(0)


def test_the_remainder_joins_the_last_bin_and_row_order_is_irrelevant():
    rows = records(150, 90, 30) + records(120, None, 100) + records(9, 5, 0, "provider_error")
    found = calibration(rows)
    assert [one["rows"] for one in found["calibration_bins"]] == [100, 170]
    assert found["confidence_stated"] == 150
    assert found == calibration(rows[::-1])


def test_few_rows_have_no_official_figure_and_no_confidence_has_none_at_all():
    found = calibration(records(10, 90, 5))
    assert found["calibration_error"] == pytest.approx(0.4)
    assert found["calibration_error_official"] is None
    assert calibration(records(10, None, 5)) == {}
