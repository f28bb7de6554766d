"""What a repository's folders mean, and loading and unloading by hand."""

import os

import pytest

import execsvc
from support.commands import EXECSVC, run_command
from support.repositories import Repository, factor_of, multiplier, python_multiplier


@pytest.mark.slow
def test_several_repositories_load_at_the_start_and_litter_does_no_harm(
    repository, tmp_path, start_daemon
):
    other = Repository(tmp_path / "other")
    other.add("b", 1)
    repository.add("a", 2, 9, 10)
    for litter in (
        *("README.md", ".git/1/model.onnx", "notes/todo.txt", "a/12", "a/.config.pbtxt.swp"),
        *(
            f"a/{odd}/model.onnx"
            for odd in ("0", "011", "v12", "13.bak", ".14", "-1", "²", "9" * 30)
        ),
        "a/15/model.plan",
    ):
        repository.write(litter, b"not a model")
    (repository.root / "a/16").mkdir()
    (repository.root / "a/10/dangling").symlink_to("nowhere")
    os.makedirs(os.fsencode(repository.root) + b"/caf\xe9/1")
    daemon = start_daemon(*repository.flags, *other.flags)
    with execsvc.connect(daemon.unix) as svc:
        assert svc.models() == ["a", "b"]
        assert [factor_of(svc.model(name)) for name in "ab"] == [10, 1]
    daemon.wait_for_log("a/15 is skipped")


def test_what_looks_misplaced_is_warned_of_by_the_daemon_and_by_its_check(repository, start_daemon):
    for name in "acd":
        repository.add(name, 1)
    own = "own = 1\ntimeout = 3\ndevice = 'mine'"
    repository.write("d/config.toml", f"timeout = 5\n[parameters]\nmax_batch_size = 4\n{own}")
    innocent = ("d/1/config.toml", "d/.3/model.py", "d/encoder/model.onnx")
    ignored = ("a/1/config.toml", "c/Config.yaml", "a/v2/model.onnx", "b/v1/model.py")
    for path in (*ignored, *innocent, "d/notes/a.txt"):
        repository.write(path, "")
    warnings = ("a/1/config.toml is ignored", "c/Config.yaml is ignored", "a/v2 is skipped")
    warnings += ("b/v1 is skipped", "max_batch_size is under")
    daemon = start_daemon(*repository.flags)
    check = run_command(*EXECSVC, "serve", "--check", "--listen", "127.0.0.1:0", *repository.flags)
    said = check.stdout + check.stderr
    assert (check.returncode, said.count("warning:")) == (0, len(warnings))
    for warning in warnings:
        assert warning in said
        daemon.wait_for_log(warning)


def test_a_model_whose_every_version_refuses_made_up_inputs_is_served(unwatched, name):
    repository, _, svc = unwatched
    for version in (1, 2):
        factor = f"{{1: {version}}}[inputs['x'].item(0)]"
        repository.write(f"{name}/{version}/model.py", python_multiplier(factor))
    svc.load_model(name)
    assert factor_of(svc.model(name)) == 2


def test_a_version_that_is_pinned_is_not_judged_by_one_that_was_left_out(unwatched, name):
    repository, _, svc = unwatched
    repository.write(f"{name}/1/model.py", python_multiplier(1))
    repository.write(f"{name}/2/model.py", python_multiplier("{1: 2}[inputs['x'].item(0)]"))
    repository.write(f"{name}/config.toml", "versions = [2]")
    svc.load_model(name)
    assert factor_of(svc.model(name)) == 2


_TRIPLE = "def __call__(self, inputs): return {'y': inputs['x'] * 3}"
_META = "class Meta(type):\n def __call__(cls, *args): return super().__call__(*args)"


@pytest.mark.parametrize(
    "code",
    [
        python_multiplier(3).replace("self, config", "self"),
        f"{_META}\nclass Model(metaclass=Meta):\n {_TRIPLE}",
        f"class Model(dict):\n {_TRIPLE}",
        f"class Inner:\n {_TRIPLE}\ndef Model(): return Inner()",
        f"class Inner:\n {_TRIPLE}\ndef Model(config): return Inner()",
        f"class Model:\n def __init__(*args): args[1]['name']\n {_TRIPLE}",
        f"class Model:\n def __new__(cls, config): return object.__new__(cls)\n {_TRIPLE}",
        f"class Model:\n def __init__(self, *, device='cpu'): pass\n {_TRIPLE}",
    ],
    ids=[
        "bare __init__",
        "metaclass",
        "built-in base",
        "bare factory",
        "factory",
        "wrapped",
        "__new__",
        "keywords",
    ],
)
def test_a_python_model_gets_a_configuration_only_if_it_takes_one(unwatched, name, code):
    repository, _, svc = unwatched
    repository.write(f"{name}/1/model.py", code)
    svc.load_model(name)
    assert factor_of(svc.model(name)) == 3


@pytest.mark.parametrize(
    ("file", "policy", "served"),
    [
        ("config.toml", "", [3]),
        ("config.toml", "versions = 2", [2, 3]),
        ("config.toml", "versions = 'all'", [1, 2, 3]),
        ("config.toml", "versions = [1]", [1]),
        ("config.pbtxt", "version_policy { latest { num_versions: 2 } }", [2, 3]),
        ("config.pbtxt", "version_policy: { all {} }", [1, 2, 3]),
        ("config.pbtxt", "version_policy { specific { versions: [1, 2] } }", [1, 2]),
    ],
)
def test_the_policy_picks_versions_and_each_can_be_pinned(unwatched, name, file, policy, served):
    repository, _, svc = unwatched
    repository.add(name, 1, 2, 3)
    repository.write(f"{name}/{file}", policy)
    svc.load_model(name)
    assert factor_of(svc.model(name)) == served[-1]
    assert [factor_of(svc.model(name, version)) for version in served] == served
    for version in {1, 2, 3, 4} - set(served):
        with pytest.raises(execsvc.NotFoundError, match=f"not {version}"):
            svc.model(name, version)


def test_a_model_is_unloaded_and_loaded_again_with_what_its_folder_then_holds(unwatched, name):
    repository, _, svc = unwatched
    repository.add(name, 1)
    assert name not in svc.models()
    svc.load_model(name)
    model = svc.model(name)
    svc.unload_model(name)
    with pytest.raises(execsvc.FailedPreconditionError, match="not loaded"):
        factor_of(model)
    repository.add(name, 2)
    svc.load_model(name, config={"max_batch_size": 5})
    assert (factor_of(model), model.stats()["max_batch_size"]) == (2, 5)


def test_a_bad_argument_does_not_leave_a_new_model_half_declared(unwatched, name):
    repository, _, svc = unwatched
    repository.add(name, 1)
    with pytest.raises(execsvc.InvalidArgumentError, match="not in pad"):
        svc.load_model(name, config={"unpad": {"y": "x"}})
    svc.load_model(name)
    assert factor_of(svc.model(name)) == 1


def test_a_name_is_never_a_path(unwatched, tmp_path):
    repository, _, svc = unwatched
    Repository(tmp_path).add("outside", 1)
    repository.add("group/inner", 1)
    repository.add(".hidden", 1)
    outside = str(tmp_path / "outside")
    relative = os.path.relpath(outside, repository.root)
    for name in (outside, relative, "group/inner", ".hidden", ".", "..", "a\0b"):
        with pytest.raises(execsvc.NotFoundError, match="no model named"):
            svc.load_model(name)


def test_the_configuration_names_the_file_to_load(unwatched, name):
    repository, _, svc = unwatched
    repository.write(f"{name}/1/model.onnx/model.onnx", multiplier(4))
    repository.write(f"{name}/1/small.onnx", multiplier(5))
    repository.write(f"{name}/1/model.py", "raise SystemExit")
    for config, factor in (
        ('backend: "onnxruntime"', 4),
        ('default_model_filename: "small.onnx"', 5),
    ):
        repository.write(f"{name}/config.pbtxt", config)
        svc.load_model(name)
        assert factor_of(svc.model(name)) == factor


def test_a_python_model_comes_before_the_file_beside_it(unwatched, name):
    repository, _, svc = unwatched
    repository.add(name, 1)
    repository.write(f"{name}/1/model.py", python_multiplier(7))
    svc.load_model(name)
    assert factor_of(svc.model(name)) == 7


@pytest.mark.parametrize(
    ("files", "cause"),
    [
        ({"model.onnx": ""}, "has no version: it needs a folder such as 1"),
        ({"1/model.plan": ""}, "holds model.py or model.onnx"),
        ({"1/model.onnx": "junk"}, r"cannot load .*1/model\.onnx"),
        ({"1/model.onnx": "", "config.toml": "", "config.pbtxt": ""}, "both config.pbtxt and"),
        ({"1/model.onnx": "", "config.toml": "versions = [2]"}, "versions names 2"),
        (
            {"1/model.py": "import triton_python_backend_utils\nclass TritonPythonModel:\n  pass"},
            r"1/model\.py .*TritonPythonModel.*docs/moving/triton\.md",
        ),
    ],
)
def test_a_folder_that_cannot_be_served_says_why(unwatched, name, files, cause):
    repository, _, svc = unwatched
    for path, content in files.items():
        repository.write(f"{name}/{path}", content)
    with pytest.raises(execsvc.Error, match=cause):
        svc.load_model(name)
