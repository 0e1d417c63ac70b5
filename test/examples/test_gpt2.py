"""The engine on a small random model. examples/gpt2/compare.py checks it on real weights."""

import array
import collections
import json

import tiny_gpt2
from example_test import ExampleTest

PROMPT = [7 * i % tiny_gpt2.VOCABULARY for i in range(29)]


class Gpt2(ExampleTest):
    def setUp(self) -> None:
        super().setUp()
        tiny_gpt2.save(self.folder)

    def draw(self, *words: object, **variables: str) -> list[list[int]]:
        lines = self.example("gpt2", ".", *PROMPT, *words, **variables).stdout.splitlines()
        return [[int(word) for word in line.split()] for line in lines]

    def assert_logits_match(self, tolerance: float, *words: object, **variables: str) -> None:
        # The second sample fills every position of a cache that the first has used.
        count = tiny_gpt2.POSITIONS - len(PROMPT)
        words += ("--tokens", count, "--samples", 2, "--logits", "logits.bin")
        drawn = self.draw(*words, **variables)[-1]
        rows = tiny_gpt2.logits(PROMPT + drawn[:-1])[-count:]
        expected = [logit for row in rows for logit in row]
        actual = array.array("f", (self.folder / "logits.bin").read_bytes())[len(expected) :]
        self.assertEqual(len(actual), len(expected))
        self.assertLess(max(abs(a - expected[i]) for i, a in enumerate(actual)), tolerance)

    def test_logits_in_each_type(self) -> None:
        for dtype, tolerance in [("f32", 1e-4), ("f16", 0.01), ("bf16", 0.08)]:
            with self.subTest(dtype):
                self.assert_logits_match(tolerance, "--dtype", dtype)

    def test_a_prompt_in_chunks(self) -> None:
        self.assert_logits_match(1e-4, "--chunk", 8)

    def test_half_precision_checkpoints_without_a_prefix(self) -> None:
        for dtype in ["F16", "BF16"]:
            tiny_gpt2.save(self.folder, dtype, prefix="")
            self.assert_logits_match(1e-4)

    def test_draws_follow_the_probabilities_of_the_nucleus(self) -> None:
        draws, temperature = 3000, 0.7
        shares = tiny_gpt2.softmax([x / temperature for x in tiny_gpt2.logits(PROMPT)[-1]])
        for top_p in [0.01, 0.5, 1]:
            nucleus: dict[int, float] = {}
            for token in sorted(range(len(shares)), key=shares.__getitem__, reverse=True):
                if sum(nucleus.values()) < top_p:
                    nucleus[token] = shares[token]
            words = ["--samples", draws, "--top-p", top_p, "--temperature", temperature]
            counts = collections.Counter(line[0] for line in self.draw("--tokens", 1, *words))
            self.assertLessEqual(set(counts), set(nucleus))
            for token, share in nucleus.items():
                expected = draws * share / sum(nucleus.values())
                self.assertAlmostEqual(counts[token], expected, delta=4 * expected**0.5 + 1)

    def test_greedy_takes_the_best_and_a_seed_repeats(self) -> None:
        row = tiny_gpt2.logits(PROMPT)[-1]
        self.assertEqual(self.draw("--tokens", 1, "--temperature", 0), [[row.index(max(row))]])
        self.assertEqual(self.draw("--seed", 5), self.draw("--seed", 5))
        self.assertNotEqual(self.draw("--seed", 5), self.draw("--seed", 6))

    def test_record_tune_and_deploy(self) -> None:
        self.assert_logits_match(1e-4, OPSEL_RECORD="gpt2.txt")
        self.tune("-f", "gpt2.txt", "--hot")
        self.assert_logits_match(1e-4, OPSEL_CACHE="a.opsel")
        log = self.example("gpt2", ".", *PROMPT, OPSEL_CACHE="a.opsel", OPSEL_LOG="info").stderr
        choices = [line for line in log.splitlines() if "matmul" in line]
        self.assertGreater(len(choices), 0)
        for line in choices:
            self.assertIn("the best in the cache", line)

    def assert_engine_refuses(self, cause: str, *words: object) -> None:
        done = self.example("gpt2", *words, status=2)
        self.assertIn(cause, done.stderr)
        self.assertEqual(done.stdout, "")

    def test_bad_arguments(self) -> None:
        self.assert_engine_refuses("no token 50", ".", 50)
        self.assert_engine_refuses("72 positions", ".", 1, "--tokens", 72)
        self.assert_engine_refuses("--top-p", ".", 1, "--top-p", "nan")
        self.assert_engine_refuses("--temperature", ".", 1, "--temperature", -1)
        self.assert_engine_refuses("--dtype", ".", 1, "--dtype", "i8")
        self.assert_engine_refuses("config.json: cannot be opened", "elsewhere", 1)

    def test_bad_checkpoints(self) -> None:
        for change, cause in [
            ({"n_layer": 3}, "has no tensor h.2.ln_1.weight"),
            ({"n_embd": 32}, "wte.weight does not have the size"),
            ({"n_head": 0}, "n_head is out of range"),
            ({"n_head": 3}, "n_head must divide"),
            ({"activation_function": "relu"}, 'must be "gelu_new"'),
        ]:
            self.write("config.json", json.dumps(tiny_gpt2.CONFIG | change))
            self.assert_engine_refuses(cause, ".", 1)
        tiny_gpt2.save(self.folder)
        weights = self.folder / "model.safetensors"
        whole = weights.read_bytes()
        for damaged, cause in [
            (whole[:-1], "is cut short"),
            (b"", "not a safetensors file"),
            (b"version https://git-lfs.github.com/spec/v1", "not a safetensors file"),
            (whole.replace(b"{", b"[", 1), "parse error"),
        ]:
            weights.write_bytes(damaged)
            self.assert_engine_refuses(cause, ".", 1)
