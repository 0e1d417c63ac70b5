"""info, algos, check, bench and the command line itself."""

import os
import pty
import subprocess

from harness import COMMAND, ENVIRONMENT, CliTest, matmul

WORDS = matmul(4).split()


class InspectionTest(CliTest):
    def test_info_follows_its_options_wherever_they_stand(self) -> None:
        info = self.json("--threads", "3", "info", "--max-isa", "baseline")
        self.assertTrue(info["machine"].endswith("baseline, 3 threads"))
        self.assertIn("bias", info["operators"]["matmul"])

    def test_every_command_has_help_with_an_example(self) -> None:
        commands = ["", "info", "algos", "check", "bench", "tune", "report", "cache"]
        commands += [f"cache {name}" for name in ("show", "verify", "diff", "prune", "merge")]
        for command in commands:
            self.assertIn(f"\n  opsel {command}", self.opsel(*command.split(), "--help").stdout)

    def test_bad_usage_is_explained(self) -> None:
        self.assert_refused("command is required")
        self.assert_refused("give a problem", "algos")
        self.assert_refused("write -f w.txt", "algos", self.write("w.txt", matmul(4)))
        self.assert_refused("cpu, cuda", "info", "--device", "gpu")
        self.assert_refused("--threads", "algos", *WORDS, "--threads", "0")
        self.assert_refused("only tune", "algos", *WORDS, "--threads", "1,2")
        self.assert_refused("avx2", "algos", *WORDS, "--max-isa", "avx3")
        self.assert_refused("positive time", "bench", *WORDS, "--time", "soon")
        self.assert_refused("reference", "bench", *WORDS, "--algo", "referense")
        self.assert_refused("--cache", "tune", *WORDS)
        self.assert_refused("I/N", "tune", *WORDS, "--shard", "3/2")

    def test_algos_gives_reasons_and_follows_the_policy(self) -> None:
        (report,) = self.json("algos", *WORDS, "--workspace-limit", "0")
        by_choice = {candidate["choice"]: candidate for candidate in report["candidates"]}
        self.assertEqual(by_choice[report["pick"]]["workspace"], 0)
        (strict,) = self.json("algos", *WORDS, "--require", "Batch-Invariant")
        for candidate in strict["candidates"]:
            self.assertTrue(candidate["refusal"] or "batch_invariant" in candidate["traits"])
        self.assertEqual(by_choice["bf16_via_f32"]["refusal"], "no operand is bf16")
        self.assertIn("unavailable: no operand is bf16", self.opsel("algos", *WORDS).stdout)

    def test_a_fallback_adds_only_its_own_workspace(self) -> None:
        operands = ("grad=bf16:1x64x56x56:nhwc", "indices=i64:1x64x56x56:nhwc")
        (report,) = self.json("algos", "max_pool_backward", *operands, "size=112", "--threads=16")
        workspaces = {c["choice"]: c["workspace"] for c in report["candidates"]}
        self.assertEqual(
            workspaces["gather[tile=16,threads=16]"], workspaces["scatter[tile=16,threads=16]"]
        )

    def test_check_and_bench_run_every_available_algorithm(self) -> None:
        (report,) = self.json("algos", *WORDS)
        available = {c["choice"] for c in report["candidates"] if c["refusal"] is None}
        (checked,) = self.json("check", *WORDS)
        self.assertEqual({r["choice"] for r in checked["results"] if r["ok"]}, available)
        (timed,) = self.json("bench", *WORDS, "--all", "--time", "1ms")
        self.assertEqual({r["choice"] for r in timed["results"] if r["seconds"] > 0}, available)
        self.assertEqual(timed["operations"], 2 * 4 * 32 * 16)

    def test_bench_times_a_pin_alone(self) -> None:
        (timed,) = self.json("bench", *WORDS, "--algo", "reference", "--time", "1ms", "--cold")
        self.assertEqual([result["choice"] for result in timed["results"]], ["reference"])
        self.assertIn(
            "bf16", self.opsel("bench", *WORDS, "--algo", "bf16_via_f32", status=1).stderr
        )

    def test_progress_is_drawn_only_on_a_terminal(self) -> None:
        self.assertEqual(self.opsel("check", *WORDS).stderr, "")
        screen, terminal = pty.openpty()
        self.addCleanup(os.close, screen)
        self.addCleanup(os.close, terminal)
        command = [*COMMAND, "check", *WORDS]
        subprocess.run(
            command, stdout=subprocess.DEVNULL, stderr=terminal, check=True, env=ENVIRONMENT
        )
        os.write(terminal, b"\n")
        with open(screen, "rb", closefd=False) as drawn:
            self.assertIn(b"1/1 matmul", drawn.readline())
