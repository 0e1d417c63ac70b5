import manual


def test_the_manuals_samples_run(tmp_path):
    assert manual.run_python_samples(tmp_path, with_torch=False) > 0
