"""Workload files, as people write and save them."""

import socket

from harness import ROOT, CliTest, matmul

CLEAN = f"# Größe\n{matmul(4)} count=12\n\n{matmul(5)}:t:const  # last\n"


class WorkloadTest(CliTest):
    def read(self, contents: bytes) -> list[tuple[str, int]]:
        (self.folder / "w.txt").write_bytes(contents)
        results = self.json("bench", "-f", "w.txt", "--time", "1ms", "--hot")
        return [(result["problem"], result["count"]) for result in results]

    def problems(self, line: str) -> list[str]:
        return [result["problem"] for result in self.json("algos", line)]

    def test_files_read_alike_however_they_were_saved(self) -> None:
        windows = CLEAN.replace("\n", "\r\n")
        variants = {
            "clean": CLEAN.encode(),
            "CRLF and BOM": windows.encode("utf-8-sig"),
            "CR": CLEAN.replace("\n", "\r").encode(),
            "UTF-16": windows.encode("utf-16"),
            "UTF-16, big-endian": ("\ufeff" + windows).encode("utf-16-be"),
            "Windows-1252": windows.encode("cp1252"),
            "upper case": CLEAN.upper().encode(),
            "tabs": CLEAN.replace(" ", "\t ").encode(),
            "spaces around =": CLEAN.replace("=", " = ").encode(),
            "pasted": CLEAN.replace(" ", "\u00a0").replace("x", "\u00d7").encode(),
            "no last newline": CLEAN.rstrip().encode(),
        }
        for name, contents in variants.items():
            with self.subTest(name):
                self.assertEqual(
                    self.read(contents), [(matmul(4), 12), (matmul(5) + ":t:const", 1)]
                )

    def test_counts_of_one_problem_add_up_across_its_forms(self) -> None:
        text = f"{matmul(6)} count=2\ncount=3 {matmul(6)}\n{matmul('2x3')}\n"
        self.assertEqual(self.read(text.encode()), [(matmul(6), 6)])

    def test_lists_and_ranges_give_each_combination(self) -> None:
        self.assertEqual(self.problems(matmul("[3..20,24]")), [*map(matmul, (3, 4, 8, 16, 20, 24))])
        self.assertEqual(
            self.problems("matmul a=f32:[2, 3]x[k] b=f32:[K=5,7]x9"),
            [f"matmul a=f32:{m}x{k} b=f32:{k}x9" for m in (2, 3) for k in (5, 7)],
        )

    def test_a_bad_line_is_named_with_its_cause(self) -> None:
        causes = {
            "matmull a=f32:2x2 b=f32:2x2": "matmul",
            "matmul a=f32:2x3 b=f32:2x2": "2x3",
            matmul("1x1x1x1x1x1x1x1"): "8",
            matmul(2) + " count=0": "count needs",
            matmul(2) + " count=1,200": "count needs",
            matmul(2) + " count=1 count=2": "twice",
            matmul("[8..4]"): "backwards",
            matmul("[4"): "no ]",
            matmul("[]"): "not a size",
            matmul("[m]"): "[m] has no sizes",
            matmul("[1..999999]x" * 3 + "1"): "limit of 4096",
            matmul(2) + " " * (1 << 20): "longer than",
            "m\0a\0": "not text",
        }
        for line, cause in causes.items():
            with self.subTest(line[:60]):
                name = self.write("w.txt", matmul(2) + "\r", "", line)
                self.assert_refused(cause, "tune", "-f", name, "--cache", "a.opsel")
                self.assert_refused("w.txt:3: ", "algos", "-f", name)
                self.assertFalse((self.folder / "a.opsel").exists())

    def test_a_missing_empty_or_huge_file_is_refused(self) -> None:
        self.assert_refused("No such file", "algos", "-f", "missing.txt")
        self.assert_refused("Is a directory", "algos", "-f", ".")
        self.assert_refused("no problems", "algos", "-f", self.write("w.txt", "# nothing"))
        with open(self.folder / "huge.txt", "wb") as file:
            file.truncate(1 << 32)
        self.assert_refused("the limit for a workload", "algos", "-f", "huge.txt")

    def test_standard_input_is_a_workload(self) -> None:
        self.assertIn(matmul(4), self.opsel("algos", "-f", "-", input=CLEAN).stdout)
        # As Node and systemd supply it.
        ours, theirs = socket.socketpair()
        with theirs:
            with ours:
                ours.sendall(CLEAN.encode())
            self.assertIn(matmul(4), self.opsel("algos", "-f", "-", stdin=theirs).stdout)

    def test_every_shipped_problem_has_a_fast_algorithm(self) -> None:
        files = [f"--file={path}" for path in (ROOT / "examples/workloads").glob("*.txt")]
        results = self.json("algos", *files)
        self.assertGreater(len(results), 40)
        for result in results:
            pick = next(c for c in result["candidates"] if c["choice"] == result["pick"])
            self.assertNotIn("naive", pick["traits"], result["problem"])
