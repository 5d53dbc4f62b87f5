import unittest

from calendar_rules import is_leap


class LeapYears(unittest.TestCase):
    def test_leap_years(self) -> None:
        years = [1900, 2000, 2022, 2023, 2024, 2100]
        self.assertEqual([year for year in years if is_leap(year)], [2000, 2024])
