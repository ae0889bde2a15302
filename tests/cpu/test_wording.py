"""The product says only what it knows."""


def test_the_summary_names_no_place_for_several_suspects(product, app):
    gated = product.cli("run", app, "launch", "spinner,300,1,1", "launch", "faulty,1,1,2", "sync")
    assert "one of 2 suspects" in gated.stderr
    assert "shown above, with its suspects" in gated.stderr
    assert "shown above, at" not in gated.stderr


def test_the_last_launches_before_a_crash_are_not_called_suspects(product, app):
    steps = ["launch", "a", "sync", "launch", "spinner,9000", "end", "segfault"]
    log = product.cli("run", app, *steps).stderr
    heading, first, second = log[log.index("  its last launches") :].splitlines()[:3]
    assert "need not be at fault" in heading
    assert (first.endswith(", finished"), second.endswith(", finished")) == (True, False)
    assert "on purpose" not in log


def test_mps_is_not_guessed_from_a_file(product, app):
    (product.scratch / "control").touch()
    traced = product.traced(
        app, "launch", "faulty", env={"CUDA_MPS_PIPE_DIRECTORY": product.scratch}
    )
    assert "MPS" not in traced.finding["message"]


def test_a_driver_without_its_kernel_module_is_no_problem_of_cupti_s(product, app):
    traced = product.traced(app, "launch", "a", env={"STANDIN": "no-device cupti-needs-device"})
    assert traced.kinds == ["no-driver"]
    assert "CUPTI" not in traced.stderr


def test_an_architecture_that_newer_toolkits_have_dropped(product, app):
    new, old = (
        product.traced(app, "launch", "imageless", env={"STANDIN": gpu}) for gpu in ("", "volta")
    )
    assert new.finding["help"].startswith("compile with -arch=sm_90")
    assert old.finding["help"].startswith(
        "CUDA 13 and later cannot build for this GPU; with CUDA 12"
    )


def test_a_graph_whose_marker_kernel_cannot_be_loaded(product, standin):
    scene = product.build / "tests/programs/scene"
    traced = product.traced(scene, "child_swap", env={"STANDIN": "no-jit"}, markers="all")
    assert "cannot take markers" in traced.stderr


def test_a_no_break_space_inside_a_suppression(product, app):
    accepted = product.scratch / "pasted.supp"
    accepted.write_text("[pasted]\nlabel: step\u00a0one\n", encoding="utf-8")
    for label in ("step one", "step\u00a0one"):
        steps = ["label", label, "launch", "faulty"]
        assert product.cli("run", "--suppressions", accepted, app, *steps).status == 0
