# ruff: noqa: RUF001
import random
from fractions import Fraction

import pytest

from skillrc.graders import equivalence
from skillrc.graders.equivalence import is_same

pytestmark = pytest.mark.slow

SAME = r"""
2\sqrt{3} ~ 2√3 ~ \sqrt{12} ~ 2*sqrt(3) ~ $2\sqrt3$ ~ 3.464102
\frac{\pi}{4} ~ π/4 ~ \dfrac\pi4 ~ \frac{1}{4}\pi ~ pi/4
\frac{7}{4} ~ 1 3/4 ~ 1\frac{3}{4} ~ 1¾ ~ 1.75 ~ \frac74 ~ 175\%
-\frac{3}{2} ~ −1.5 ~ -1 1/2
7 ~ 007 ~ x = 7 ~ \$7.00 ~ 7\text{ cm} ~ 7 cm ~ 7° ~ 7^\circ ~ \text{7} ~ 7\% ~ 7. ~ x = 14/2 = 7
1234000 ~ 1,234,000 ~ 1{,}234{,}000 ~ 1,\!234,\!000 ~ 1 234 000 ~ 1.234 × 10⁶ ~ 1.234e6
\frac{1}{3} ~ 0.333333 ~ .3333333333 ~ 3^-1 ~ 1/3 \approx 0.33
10^{-7} ~ 0.0000001 ~ 1e-7 ~ 10^(-7)
60 ~ \binom{5}{2}\binom{4}{2} ~ 20(3) ~ 5!/2
-2 ~ \sqrt[3]{-8} ~ \log_2 \frac14 ~ -4\sin 30^\circ
\sqrt{2}+\sqrt{3} ~ \sqrt{5+2\sqrt{6}} ~ sqrt(5+2sqrt(6))
0 ~ \sqrt{2}+\sqrt{3}-\sqrt{5+2\sqrt{6}}
(0, 4) ~ 0 < x < 4 ~ 4 > x > 0 ~ x \in \left(0,4\right)
(-\infty, 3] ~ x ≤ 3 ~ 3 \geq x ~ (-∞, 3]
(-\infty, 1) \cup (2, \infty) ~ x > 2 \text{ or } x < 1 ~ (2,+∞)∪(-∞,1)
\pm 17 ~ 17, -17 ~ x = ±17 ~ \{-17, 17\} ~ x = 17 or x = -17
k=3,4,5 ~ 5, 4, 3 ~ k \in \{3, 4, 5\} ~ 3, 4, \text{ and } 5
(1, 2) ~ y = 2, x = 1 ~ (x, y) = (1, 2) ~ \begin{pmatrix} 1 \\ 2 \end{pmatrix}
(1,2), (3,4) ~ \{(3, 4), (1, 2)\}
(x+1)^2 ~ x² + 2x + 1 ~ f(x) = x**2 + 2*x + 1
\tan^2 y + 1 ~ \sec^2(y)
\frac{1}{\sqrt{m}} ~ \sqrt{1/m}
\log_2 3 ~ \frac{\ln 3}{\ln 2}
\frac{\sqrt{3}}2 ~ √3/2
3.5 ~ x_1 \approx 3.5
ad - bc ~ da - cb
3 + 2i ~ 2i + 3 ~ (1+i)^2 + 3
y = 2x + 1 ~ 2x - y + 1 = 0 ~ 2x + 1
101_2 ~ 101_{2} ~ 101₂
2:3:5 ~ 2 : 3 : 5
\text{even} ~ even ~ \textbf{Even}
2, 4, \ldots, 2n ~ 2,4,...,2n
"""
DIFFERENT = r"""
10^{-19} ~ 10^{-20} ~ 0 ~ \frac{1}{32!} ~ 1.1e-19 ~ 0.0000000000000000002
\frac{1}{2004!} ~ \frac{1}{2006!}
6.63 \times 10^{-34} ~ 1.05 \times 10^{-34}
\pi ~ \pi + 10^{-300} ~ 3.14 ~ -\pi ~ \infty
9007199254740993 ~ 9007199254740992 ~ 9007199254740992.0
\frac{1}{3} ~ 0.33 ~ 0.33333
101_2 ~ 101_3 ~ 110_2
2:3:5 ~ 2:5:3 ~ 2:3
12:00 ~ 1:00
2, 4, \ldots, 2n ~ 1, 3, \ldots, 2n-1
k=3,4,5 ~ k=2,3,4 ~ 5 ~ 3, 4
\pm 17 ~ 17 ~ \pm 18
2 - \frac{1}{\mathrm{e}} ~ 2 + \frac{1}{\mathrm{e}} ~ 2
4 ~ 4\sqrt(2) ~ 4x ~ 4 1/2 ~ 4! ~ 3 or 4 ~ x = 5 ~ (4, 4) ~ 5\text{ cm}
5 ~ 2(3) ~ 5\text{ i}
10^{100} ~ \sqrt{10^{200}+1}
(1, 2) ~ (2, 1) ~ [1, 2) ~ (1, 2, 3) ~ x = 2, y = 1 ~ 1 \le x < 2
x < 3 ~ x > 3 ~ x \le 3
3x - y + 13 = 0 ~ 3x + 4y + 14 = 0
\lfloor n/2 \rfloor ~ \lceil n/2 \rceil ~ n/2
(-\infty, 1) \cup (2, \infty) ~ (-\infty, 1) \cup (3, \infty)
\text{even} ~ \text{odd}
"""
UNSURE = r"""
101_2 ~ 101 ~ 5
45^\circ ~ \frac{\pi}{4}
3:4 ~ \frac{3}{4} ~ 6:8
10\text{ cm} ~ 10\text{ m} ~ 0.1\text{ m}
5 ~ 5\text{ million} ~ 5\text{ or more} ~ five ~ 5 \pmod 7 ~ 5 m
5 ~ 5!! ~ 5\text{ times}x ~ 5.0\bar{3} ~ 5\text{ ft } 3\text{ in}
0.5 ~ 0,5
100, 200 ~ 100,200
\ln 2 ~ \log 2
x ~ |x| ~ \min(x, 20)
1, 2 ~ (1, 2) ~ 1, 1, 2
\frac{1}{3} ~ 0.\overline{3}
x^2 ~ x^2 + C
\emptyset ~ \text{no solution}
[0, 2] ~ [0, 1] \cup [1, 2]
(-\infty, 3) ~ 2x < 6
"""


@pytest.mark.parametrize(
    ("table", "verdict"), [(SAME, True), (DIFFERENT, False), (UNSURE, None)], ids=range(3)
)
def test_each_form_is_compared_with_the_first_of_its_line(table, verdict):
    lines = [it.split(" ~ ") for it in table.strip().splitlines()]
    pairs = [pair for first, *rest in lines for it in rest for pair in ((first, it), (it, first))]
    assert [(*it, same) for it in pairs if (same := is_same(*it)) is not verdict] == []


def test_values_of_any_size_are_the_same_only_if_they_are_equal():
    rng = random.Random(0)

    def written(value, power):
        p, q, k = value.numerator, value.denominator, rng.randint(2, 9)
        forms = [rf"\frac{{{p * k}}}{{{q * k}}}", f"{p}/{q}", f"√{p * p}/{q}", f"({p - q}/{q}+1)"]
        return rng.choice(forms) + rng.choice([rf" \times 10^{{{power}}}", f"*10^({power})"])

    for _ in range(30):
        value, power = Fraction(rng.randint(1, 999), rng.randint(1, 999)), rng.randint(-60, 60)
        near = value + Fraction(1, 10 ** rng.randint(0, 40))
        reference = written(value, power)
        assert is_same(reference, written(value, power)) is True
        assert is_same(reference, written(near, power)) is False
        assert is_same(reference, written(value, power - 1)) is False


@pytest.mark.parametrize(
    "text",
    ["(" * 600 + "7" + ")" * 600, "{" * 21 + "7" + "}" * 21, "7" * 1001, "", r"\frac{7}{"],
    ids=range(5),
)
def test_a_formula_that_is_broken_or_past_a_limit_is_of_no_use(text):
    assert [is_same("7", text), is_same(text, "7"), is_same(text, text)] == [None] * 3


def test_a_huge_number_is_not_worked_out():
    is_same("1", "2")
    worker = equivalence._worker()
    for huge in ["9^{9^{9^{9}}} - 1", "(10^{9999})^{9999}", "(10^{9})!"]:
        assert is_same("7", huge) is None
    assert equivalence._worker() is worker


def test_the_next_pair_is_compared_after_one_that_takes_too_long(monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(equivalence, "_CPU_SECONDS", 0.2)
        assert is_same("7", r"\binom{1000000000}{500000000}") is None
    assert is_same("7", "14/2") is True
