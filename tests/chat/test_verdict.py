import pytest

from harnessd.conductor.chat import verdict


@pytest.mark.parametrize(
    ("answer", "passed"),
    [
        ("All good.\nVERDICT: PASS", True),
        ("**Verdict:** `pass`\r\n\r\nAnything else?", True),
        ("The tests run, so my verdict is PASS.", True),
        ("It was VERDICT: FAIL before.\n## Final verdict: passed", True),
        ("PASS - all twelve tests run", True),
        ("I ran it.\n\n✅ PASSED", True),
        ("VERDICT: FAIL\nOnce the roof is mended, this will be VERDICT: PASS.", False),
        ("So far VERDICT: FAIL, but with a roof VERDICT: PASS", False),
        ("PASS: walls\nFAIL: roof", False),
        ("FAIL", False),
        (verdict.REMINDER, False),
        ("PASSED: 3, errors: 2", None),
        ("PASS is what it prints, wrongly.", None),
        ("The tests do not pass.", None),
        ("", None),
    ],
)
def test_a_verdict_is_read_as_models_write_it(answer, passed):
    assert verdict.passed(answer) is passed
