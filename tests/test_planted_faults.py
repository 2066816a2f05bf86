from benchmarks.planted_faults import ROOT, faults


def test_each_planted_fault_still_has_its_line_and_its_tests():
    for fault in faults(()):
        assert (ROOT / "skillrc" / fault.file).read_text().count(fault.old) == 1, fault.name
        for file, _, name in (test.partition("::") for test in fault.tests):
            assert name.split("::")[-1].split("[")[0] in (ROOT / "tests" / file).read_text(), (
                fault.name
            )
