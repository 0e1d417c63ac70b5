"""Tuning workloads into caches."""

import subprocess
import time
from typing import Any

from harness import COMMAND, ENVIRONMENT, CliTest, matmul


def statuses(results: Any) -> list[str]:
    return [result["status"] for result in results]


class TuneTest(CliTest):
    def test_a_second_run_measures_and_writes_nothing_unless_forced(self) -> None:
        name = self.write("w.txt", matmul(4) + " count=7", matmul(9))
        first = self.tune("-f", name)
        saved = (self.folder / "a.opsel").stat()
        second = self.tune("-f", name)
        self.assertEqual(statuses(first + second), ["tuned", "tuned", "cached", "cached"])
        self.assertEqual([r["pick"] for r in first], [r["pick"] for r in second])
        self.assertTrue(all(result["gain"] >= 1 for result in first))
        self.assertEqual((self.folder / "a.opsel").stat().st_mtime_ns, saved.st_mtime_ns)
        self.assertEqual(statuses(self.tune("-f", name, "--force")), ["tuned", "tuned"])
        self.assertEqual([r["count"] for r in self.json("cache", "show", "a.opsel")], [7, 1])

    def test_a_range_serves_every_size_in_it(self) -> None:
        self.tune(matmul("[3..12]"))
        sizes = ",".join(map(str, range(3, 13)))
        results = self.json("algos", matmul(f"[{sizes}]"), "--cache", "a.opsel")
        self.assertEqual({result["source"] for result in results}, {"cache", "neighbour"})

    def test_each_thread_count_gets_its_record(self) -> None:
        self.tune(matmul(4), "--threads", "2,1,2")
        machines = [record["machine"] for record in self.json("cache", "show", "a.opsel")]
        self.assertEqual([name.split(", ")[-1] for name in machines], ["1 thread", "2 threads"])

    def test_a_budget_goes_to_the_heaviest_and_a_rerun_goes_on(self) -> None:
        name = self.write("w.txt", matmul(2), matmul(3) + " count=1000", matmul(900))
        self.assertEqual(
            statuses(self.tune("-f", name, "--budget", "1ms")), ["skipped", "tuned", "skipped"]
        )
        self.assertEqual(
            statuses(self.tune("-f", name, "--budget", "1ms")), ["skipped", "cached", "tuned"]
        )

    def test_shards_cover_a_workload_once_and_merge(self) -> None:
        for first in (0, 1):
            parts = [f"{first}-{index}.opsel" for index in range(first, first + 4)]
            for index, part in enumerate(parts, first):
                self.tune(matmul("[2..8]"), "--shard", f"{index}/4", cache=part)
            self.assertEqual(
                sorted(len(self.cached_problems(part)) for part in parts), [0, 1, 1, 1]
            )
            self.opsel("cache", "merge", *parts, "-o", f"{first}.opsel")
            self.assertEqual(self.cached_problems(f"{first}.opsel"), [*map(matmul, (2, 4, 8))])

    def test_a_killed_run_keeps_its_results_and_resumes(self) -> None:
        name = self.write("w.txt", *map(matmul, range(2, 10)))
        command = [*COMMAND, "tune", "-f", name, "--cache", "a.opsel"]
        with subprocess.Popen(
            command, cwd=self.folder, env=ENVIRONMENT, stdout=subprocess.DEVNULL
        ) as tuner:
            while not (self.folder / "a.opsel").exists() and tuner.poll() is None:
                time.sleep(0.001)
            tuner.kill()
        saved = len(self.cached_problems())
        self.assertGreater(saved, 0)
        self.assertEqual(statuses(self.tune("-f", name)).count("tuned"), 8 - saved)

    def test_a_problem_too_large_is_refused_and_the_rest_are_tuned(self) -> None:
        too_long = "matmul a=f32:99999x99999:s0x0 b=f32:99999x999:s0x0"
        name = self.write("w.txt", matmul(10**12), too_long, matmul(4), matmul(0))
        results = self.tune("-f", name, status=1)
        self.assertEqual(statuses(results), ["failed", "failed", "tuned", "untuned"])
        self.assertIn("MiB", results[0]["error"])
        self.assertIn("operations", results[1]["error"])

    def test_a_base_cache_and_the_environment_are_followed(self) -> None:
        self.tune(matmul(4), cache="base.opsel")
        # As they come from a file of variables that was saved on Windows.
        settings = {"OPSEL_CACHE": "a.opsel\r", "OPSEL_BASE_CACHE": "base.opsel \r"}
        self.opsel("tune", matmul("[4,9]"), env=ENVIRONMENT | settings)
        self.assertEqual(self.cached_problems(), [matmul(9)])

    def test_a_cache_that_cannot_be_written_stops_the_run(self) -> None:
        done = self.opsel("tune", matmul(4), "--cache", "missing/a.opsel", status=1)
        self.assertIn("missing/a.opsel: No such file or directory", done.stderr)
