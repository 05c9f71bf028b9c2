from bot.render.terminal import print_diagnosis
from tests.render.samples import located


def test_after_a_local_trace_it_does_not_claim_that_nothing_ran(capsys):
    print_diagnosis(located(), traced_here=True)
    said = " ".join(capsys.readouterr().out.split())
    assert "ran under the tracer" in said and "No code from the repository" not in said
