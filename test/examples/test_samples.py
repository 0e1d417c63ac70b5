"""The small programs in examples/."""

from example_test import ExampleTest
from harness import ROOT


class Samples(ExampleTest):
    def test_cached_choice_runs_what_was_tuned(self) -> None:
        self.assertIn("not tuned: out[0][0] = 769", self.example("cached_choice", "a.opsel").stdout)
        lines = (ROOT / "examples/workloads/bert-base.txt").read_text().splitlines()
        first = next(line for line in lines if line.startswith("matmul"))
        self.tune("-f", self.write("layer.txt", first), "--hot")
        [record] = self.json("cache", "show", "a.opsel")
        self.assertEqual(
            self.example("cached_choice", "a.opsel").stdout,
            f"{record['pick']}, from the cache: out[0][0] = 769\n",
        )

    def test_cached_choice_reports_a_damaged_cache(self) -> None:
        done = self.example("cached_choice", self.write("a.opsel", "junk"), status=1)
        self.assertIn("a.opsel", done.stderr)

    def test_linear_layer(self) -> None:
        self.assertEqual(self.example("linear_layer").stdout, "one row: 32\neight rows: 64\n")

    def test_own_resources(self) -> None:
        self.assertRegex(self.example("own_resources").stdout, r"log: sum .*\nsum: 1048576\n")

    def test_own_kernel_is_raced_and_then_cached(self) -> None:
        first = self.example("own_kernel", OPSEL_CACHE="a.opsel")
        self.assertRegex(first.stdout, r"(?s) ns  two_by_two\n.*measured: ")
        self.assertNotIn("is wrong", first.stderr)
        second = self.example("own_kernel", OPSEL_CACHE="a.opsel")
        self.assertEqual(second.stdout, first.stdout.replace("measured", "cached"))

    def test_embedded_cache(self) -> None:
        self.assertIn("\nhits: 1, misses: 0\n", self.example("embedded_cache").stdout)
