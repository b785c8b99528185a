import sys

from support import run_process

WITHOUT_SKLEARN = """
import sys
sys.modules["sklearn"] = None  # as if it were not installed
from radiofix import *
print(RadioMap.__name__)
from radiofix import RadioRegressor
"""


def test_without_scikit_learn_the_library_works_and_the_regressor_says_what_to_install():
    result = run_process(sys.executable, "-c", WITHOUT_SKLEARN)
    assert result.out == "RadioMap\n"
    assert "radiofix[sklearn]" in result.err.splitlines()[-1]
