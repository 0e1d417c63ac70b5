"""Each way to get opsel, from a copy of the checkout that is gone before anything is used."""

import json
import os
import re
import shutil
import subprocess
import sys
import unittest
from pathlib import Path

HERE = Path(__file__).resolve().parent
ROOT = HERE.parents[1]
SCRATCH = ROOT / "build/routes"
REPOSITORY = SCRATCH / "repository"
HOST_LIBRARIES = ROOT / ".deps/host-libraries"
TOOLS = ROOT / ".deps/build-tools/bin"
NO_CUDA = "-DOPSEL_WITH_CUDA=OFF"
PROBLEMS = [
    "matmul a=f32:96x128 b=f32:128x160:const",
    "matmul a=bf16:2x64 b=bf16:64x48:t",
    "max_pool x=f32:1x16x20x20:nhwc kernel=2x2",
    "cumsum x=f16:4x300 dim=1",
]
ENVIRONMENT = {
    name: value for name, value in os.environ.items() if not name.startswith(("OPSEL_", "LD_"))
} | {
    # Every build lies two folders below its source, so that ccache compiles the library once.
    "CCACHE_BASEDIR": str(ROOT),
    "CMAKE_CXX_COMPILER_LAUNCHER": str(TOOLS / "ccache"),
    "CMAKE_GENERATOR": "Ninja",
    "CXX": os.environ.get("CXX", "c++"),
    "PATH": f"{os.environ['PATH']}:{TOOLS}",
    "TMPDIR": str(SCRATCH),
    "OPSEL_CMAKE_ARGS": NO_CUDA,
    "CMAKE_ARGS": NO_CUDA,
}


def run(*words: object, cwd: Path = SCRATCH, **variables: object) -> str:
    done = subprocess.run(
        [str(word) for word in words],
        cwd=cwd,
        env=ENVIRONMENT | {name: str(value) for name, value in variables.items()},
        capture_output=True,
        text=True,
        check=False,
    )
    if done.returncode != 0:
        raise AssertionError(f"{done.args} gave {done.returncode}:\n{done.stdout}{done.stderr}")
    return done.stdout


def right_choices(program: Path) -> list[str]:
    reports = [json.loads(run(program, "check", *text.split(), "--json"))[0] for text in PROBLEMS]
    return [result["choice"] for report in reports for result in report["results"] if result["ok"]]


def setUpModule() -> None:
    """Commits the working tree, as it is now, to a repository of its own."""
    shutil.rmtree(SCRATCH, ignore_errors=True)
    REPOSITORY.mkdir(parents=True)
    unittest.addModuleCleanup(shutil.rmtree, SCRATCH)
    run("git", "init", "--initial-branch=main", cwd=REPOSITORY)
    git = ["git", "-c", "user.name=test", "-c", "user.email=", f"--work-tree={ROOT}"]
    run(*git, "add", "--all", cwd=REPOSITORY)
    run(*git, "commit", "--no-gpg-sign", "--message=Copy the working tree", cwd=REPOSITORY)


class Route(unittest.TestCase):
    def assert_has_every_algorithm(self, choices: list[str]) -> None:
        self.assertIn("onednn", choices)
        self.assertCountEqual(choices, right_choices(ROOT / "build/release/bin/opsel"))

    def assert_host_works(self, host: Path, **variables: object) -> None:
        self.assert_has_every_algorithm(run(host, *PROBLEMS, **variables).splitlines())

    def assert_python_works(self, *pip_words: object) -> None:
        venv = SCRATCH / self.id()
        run(sys.executable, "-m", "venv", venv)
        run(venv / "bin/pip", "install", "--no-cache-dir", *pip_words)
        product = "opsel.matmul(numpy.ones((2, 3), 'f'), numpy.ones((3, 2), 'f'), algo='onednn')"
        code = f"import numpy, opsel; print({product}.tolist())"
        self.assertEqual(run(venv / "bin/python", "-c", code), "[[3.0, 3.0], [3.0, 3.0]]\n")
        self.assert_has_every_algorithm(right_choices(venv / "bin/opsel"))
        self.assertTrue(list(venv.rglob("licenses/opsel/onednn/LICENSE")))


class Packages(Route):
    @classmethod
    def setUpClass(cls) -> None:
        clone = SCRATCH / "clone"
        run("git", "clone", REPOSITORY, clone)
        run(clone / "dev", "install", "first place")
        run(clone / "dev", "package")
        cls.installed = (SCRATCH / "first place").rename(SCRATCH / "moved")
        [tarball] = (clone / "dist").glob("*.tar.xz")
        run("tar", "--extract", "--file", tarball)
        cls.prefix = SCRATCH / tarball.name.removesuffix(".tar.xz")
        [wheel] = (clone / "dist").glob("*.whl")
        cls.wheel = wheel.rename(SCRATCH / wheel.name)
        shutil.rmtree(clone)
        [cls.library] = cls.prefix.rglob("libopsel.so")

    def build_host(self, source: str, loads: bool, before: list[str], after: list[str]) -> Path:
        """`before` and `after` are flags that go round those which link opsel."""

        def pkg_config(option: str) -> list[str]:
            path = self.library.parent / "pkgconfig"
            return run("pkg-config", option, "opsel", PKG_CONFIG_PATH=path).split()

        defines = [f'-DLIBRARY="{self.library}"'] if loads else []
        opsel = ["-ldl"] if loads else [*pkg_config("--libs"), f"-Wl,-rpath,{self.library.parent}"]
        run("cc", "-c", HERE / "check_algorithms.c", *pkg_config("--cflags"), *defines)
        compiler = "cc" if source.endswith(".c") else "c++"
        run(compiler, HERE / source, "check_algorithms.o", *before, *opsel, *after, "-o", "host")
        return SCRATCH / "host"

    def test_the_tarball_is_the_installed_tree_and_the_command_line_runs(self) -> None:
        def files(tree: Path) -> set[Path]:
            return {path.relative_to(tree) for path in tree.rglob("*")}

        self.assertEqual(files(self.prefix), files(self.installed))
        for tree in [self.prefix, self.installed]:
            self.assert_has_every_algorithm(right_choices(tree / "bin/opsel"))

    def test_the_library_is_versioned_and_names_no_folder_of_the_build(self) -> None:
        self.assertRegex(run("readelf", "--dynamic", self.library), r"soname: \[libopsel\.so\.\d")
        for binary in [*self.library.parent.glob("*.so"), self.prefix / "bin/opsel"]:
            self.assertNotIn(str(ROOT), run("readelf", "--dynamic", binary))

    def test_what_is_bundled_brings_its_licence(self) -> None:
        for name in ["onednn", "libhwy", "spdlog", "fmt", "flatbuffers", "xxhash", "cli11"]:
            self.assertTrue((self.prefix / "share/licenses/opsel" / name / "LICENSE").read_text())

    def test_c_and_cpp_hosts_link_it_or_load_it(self) -> None:
        for source in ["c_host.c", "cpp_host.cpp"]:
            for loads in [False, True]:
                with self.subTest(source=source, loads=loads):
                    self.assert_host_works(self.build_host(source, loads, [], []))

    def test_a_host_with_the_same_libraries_shares_none_of_them(self) -> None:
        lib = HOST_LIBRARIES / "lib"
        own = [f"-I{HOST_LIBRARIES}/include", "-DSPDLOG_COMPILED_LIB", "-DSPDLOG_FMT_EXTERNAL"]
        own += ["-fopenmp", f"-L{lib}", f"-Wl,-rpath,{lib}", "-ldnnl", "-lhwy", "-lspdlog", "-lfmt"]
        for loads, before, after in [(False, own, []), (False, [], own), (True, own, [])]:
            with self.subTest(loads=loads, opsel_first=not before):
                host = self.build_host("crowded_host.cpp", loads, before, after)
                self.assert_host_works(host, LD_DEBUG="bindings", LD_DEBUG_OUTPUT="bindings")
                [log] = SCRATCH.glob("bindings.*")
                pattern = r"file (\S+) \[\d+\] to (\S+) .*symbol `.*(?:dnnl|hwy|spdlog|3fmt)"
                pairs = set(re.findall(pattern, log.read_text()))
                log.unlink()
                sides = {tuple("/libopsel" in path for path in pair) for pair in pairs}
                self.assertEqual(sides, {(False, False), (True, True)}, pairs)

    def test_the_examples_build_on_the_cmake_package(self) -> None:
        paths = f"-DCMAKE_PREFIX_PATH={self.prefix};{HOST_LIBRARIES}"
        # Their tests look for them beside the command line.
        programs = SCRATCH / "programs"
        output = f"-DCMAKE_RUNTIME_OUTPUT_DIRECTORY={programs}"
        run(
            "cmake",
            "-S",
            ROOT / "examples",
            "-B",
            "examples",
            paths,
            output,
            CMAKE_BUILD_TYPE="Release",
        )
        run("cmake", "--build", "examples")
        (programs / "opsel").symlink_to(self.prefix / "bin/opsel")
        run(
            *[sys.executable, "-B", "-m", "unittest"],
            cwd=ROOT / "test/examples",
            OPSEL_PROGRAM=programs / "opsel",
            PYTHONPATH=ROOT / "test/cli",
        )

    def test_the_wheel_works_in_a_clean_environment(self) -> None:
        self.assert_python_works(self.wheel)


class FromGit(Route):
    def test_fetch_content(self) -> None:
        configure = ["cmake", "-S", HERE / "fetch", f"-DOPSEL_URL={REPOSITORY.as_uri()}", NO_CUDA]
        run(*configure, "-B", "fetch")
        # Built again from within what was fetched, where ccache knows the paths.
        source = SCRATCH / "fetch/_deps/opsel-src"
        build = source / "build/release"
        fetched = f"-DFETCHCONTENT_SOURCE_DIR_OPSEL={source}"
        run(*configure, "-B", build, fetched, "-DCMAKE_BUILD_TYPE=Release")
        run("cmake", "--build", build, "--target", "host")
        self.assert_host_works(build / "host")

    def test_pip(self) -> None:
        self.assert_python_works(
            f"git+{REPOSITORY.as_uri()}", "--config-settings=build-dir=build/wheel"
        )


if __name__ == "__main__":
    unittest.main()
