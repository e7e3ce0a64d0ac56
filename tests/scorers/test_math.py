"""Which expressions the scorer `math` takes to be equal."""

import signal
import sys
import threading

import pytest

from dcf.scorers import math_worker, scorer_of
from dcf.scorers.base import Item, ScorerSettings

# Each line holds a target, and then answers to it.
DIFFERENT = r"""
1.6\times10^{-19} ; 3.2\times10^{-19}\text{ C} ; 1.6\times10^{-20} ; 0 ; -1.6\times10^{-19}
2^{-60} ; 2^{-61} ; 0 ; 0.0
\frac{1}{2004!} ; \frac{1}{2006!}
e^{-50} ; e^{-51} ; 2e^{-50}
\pi\cdot10^{-20} ; 3\cdot10^{-20}
(1, 10^{-20}) ; (1, 10^{-21})
x = 0.0000001 ; x = 0.0000002
10^{-20}x ; 10^{-21}x
\begin{pmatrix}0.0000001\\1\end{pmatrix} ; \begin{pmatrix}0.0000002\\1\end{pmatrix}
1 ; 1.0000001 ; 0.9999999 ; 1+2^{-500} ; 1+e^{-60}
0.1234561 ; 0.1234564
\frac13 ; 0.33 ; 0.3333334
52_8 ; 52_6 ; 52_{10} ; 42 ; 52_{\text{six}}
1011_2 ; 1011_{3}
4210_{5} ; 4210_7
52 ; 52_8
1A_{16} ; 1A_{12}
R+r ; 2r ; 2R
\frac{M}{m} ; 1 ; \frac{m}{M}
A-a ; 0
\Omega+\omega ; 2\omega
N ; n
4 ; 4c ; 4 c ; 4t ; 4m ; 4h ; 4s ; 4d ; 4g ; 4l ; 4ab ; 4 bc ; 4\mathrm{i} ; 4\mathrm{e} ; 4m^2
4c ; 4 ; 4d
\frac{1}{2} ; \frac{1}{2}h ; \frac{1}{2} g
\pi r^2 ; \pi r^2 h
5000 ; 5k
5 ; 5\text{ million} ; 5\text{ or }\frac{1}{2} ; 5\text{ or more} ; \pm 5 ; 5! ; x>5 ; 2(3) ; 2 3
5 ; x \neq 5 ; 5\text{ cm} + 2\text{ cm}
5\text{ cm} ; 5\text{ m} ; 5 km
4\text{ a.m.} ; 4\text{ p.m.}
1-\frac{1}{\mathrm{e}} ; 1+\frac{1}{\mathrm{e}}
0.5 ; 0.5\% ; 5\%
25\% ; 0.25\% ; 2500
0.00001\% ; 0.00002\%
2:30 ; 1:15
1,5 ; 1.5
f'(x) ; f(x)
n=2,3,4 ; n=1,2,3
D=(0,1) ; D=(0,1.5)
(2,1) ; (3,1) ; (1,2)
(1,2) ; \{1,2\} ; [1,2]
x^2=-1 ; x^2=-4
x=1 ; y=1
x+y=1 ; x+y=2
x<1 ; x\le1 ; x>1
x+y<1 ; x+y>1
1,2,3 ; 1,2,3,\ldots
0.3 ; 0.\overline{3}
3x-y+13=0 ; 3x+4y+14=0 ; 0
"""
EQUAL = r"""
1.6\times10^{-19} ; 1.6\times10^{-19}\text{ C} ; 16\cdot10^{-20} ; 1.60\times 10^{-19}\,\mathrm{C}
2^{-60} ; \frac{1}{2^{60}} ; 4^{-30}
e^{-50} ; \frac{1}{e^{50}}
\frac13 ; 0.333333 ; 0.3333333333
\sqrt2 ; 1.414214 ; \frac{2}{\sqrt2}
\sqrt{3+2\sqrt2} ; 1+\sqrt2
0.3 ; 0.1+0.2 ; \frac{3}{10} ; 30\% ; .30
0.5x ; \frac{x}{2}
2.5\pi ; \frac{5\pi}{2}
52_8 ; 52_{8} ; 52
52 ; 52_{10}
R+r ; r+R
4c ; 4 c ; c\cdot4
4m ; 4 m
4 ; 4\text{ cm} ; 4 cm ; 4cm ; 4\,m ; 4 \text{ m/s}^2 ; 4 apples ; x=4 ; \$4 ; 4\ \mathrm{kg}
4 ; \text{4} ; \textbf{4} ; 4\text{ square units} ; 4 square feet ; 4^\circ\text{C} ; 4\mbox{ cm}^2
5\text{ cm} ; 5 ; 5\text{ centimeters} ; 5 cm
5000000 ; 5\text{ million} ; 5,000,000
25\% ; 25 ; 0.25 ; \frac14 ; 25\text{ percent}
12.5 ; 12.5\%
\frac52 ; 2\frac12 ; 2 \frac{1}{2} ; 5(\frac12)
30^\circ ; 30 ; 30\text{ degrees}
\text{Evelyn} ; \text{evelyn} ; Evelyn
3+4i ; 4i+3
1.5+2i ; \frac32+2i
1,2 ; 2,1 ; 1\text{ and }2 ; x=1\text{ or }x=2
(1,2) ; (1,2.0) ; 1,2
2x+4y-3=0 ; y=-\frac12x+\frac34
2x ; f'(x)=2x
\begin{pmatrix}\frac13\\x\end{pmatrix} ; \begin{pmatrix}0.333333\\x\end{pmatrix}
\infty ; +\infty
"""


def pairs(table):
    rows = (line.split(" ; ") for line in table.strip().splitlines())
    return [(target, answer) for target, *answers in rows for answer in answers]


def is_right(target, answer):
    own, item = scorer_of(ScorerSettings(scorer="math")), Item(id="1", fields={}, target=target)
    reply = rf"So the answer is $\boxed{{{answer}}}$."
    return own.is_right(reply, own.read(reply, item).answer, item)


@pytest.mark.parametrize(("target", "answer"), pairs(DIFFERENT))
def test_different_values_are_not_equal(target, answer):
    assert not is_right(target, answer)


@pytest.mark.parametrize(("target", "answer"), pairs(EQUAL))
def test_one_value_may_be_written_in_many_ways(target, answer):
    assert is_right(target, answer)


@pytest.mark.skipif(sys.platform == "win32", reason="It has no timer for CPU time.")
@pytest.mark.slow
def test_a_pause_does_not_use_up_the_time_limit(monkeypatch):
    slow = (r"(x+y+1)^{5}(x-y)^2", r"(x^2-y^2+x-y)^2(x+y+1)^3")
    assert math_worker.are_equal("x", "x")
    monkeypatch.setattr(math_worker, "TIME_LIMIT", 2)
    worker = math_worker._workers[-1]
    threading.Timer(0.03, worker.send_signal, [signal.SIGSTOP]).start()
    resume = threading.Timer(2.2, worker.send_signal, [signal.SIGCONT])
    resume.start()
    assert math_worker.are_equal(*slow)
    resume.join()
