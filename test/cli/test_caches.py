"""The cache commands and the report."""

import shutil
from html.parser import HTMLParser

from harness import ROOT, CliTest, matmul


class Page(HTMLParser):
    def __init__(self, html: str) -> None:
        super().__init__()
        self.tags: set[str] = set()
        self.attributes: set[str] = set()
        self.text = ""
        self.feed(html)

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        self.tags.add(tag)
        self.attributes.update(name for name, _ in attrs)

    def handle_data(self, data: str) -> None:
        self.text += data + " "


class CacheTest(CliTest):
    def copy_old_cache(self, name: str = "old.opsel") -> str:
        shutil.copy(ROOT / "test/algo_cache/version-1.opsel", self.folder / name)
        return name

    def test_a_bad_file_fails_verification_and_nothing_overwrites_it(self) -> None:
        good = self.copy_old_cache()
        whole = (self.folder / good).read_bytes()
        for contents in (whole[:-1], whole[:99] + b"?" + whole[100:], b"my notes", b""):
            (self.folder / "bad.opsel").write_bytes(contents)
            verdicts = self.json("cache", "verify", "bad.opsel", good, status=1)
            self.assertEqual([verdict["ok"] for verdict in verdicts], [False, True])
            self.assert_refused("bad.opsel is", "tune", matmul(4), "--cache", "bad.opsel")
            self.assert_refused("bad.opsel is", "cache", "merge", good, "-o", "bad.opsel")
            self.assert_refused("bad.opsel is", "cache", "merge", "bad.opsel", "-o", good)
            self.assert_refused("bad.opsel is", "cache", "prune", "bad.opsel")
            self.assertIn("going on", self.opsel("algos", matmul(4), "--cache", "bad.opsel").stderr)
            self.assertEqual((self.folder / "bad.opsel").read_bytes(), contents)
        self.assertEqual((self.folder / good).read_bytes(), whole)

    def test_a_missing_file_is_not_an_empty_cache(self) -> None:
        self.opsel("cache", "verify", "missing.opsel", status=1)
        for command in ("show", "prune"):
            self.assert_refused("does not exist", "cache", command, "missing.opsel")
        done = self.opsel("algos", matmul(4), "--cache", "missing.opsel")
        self.assertIn("missing.opsel does not exist", done.stderr)

    def test_diff_lists_what_was_added_removed_or_changed(self) -> None:
        self.tune(matmul("[2,3]"))
        shutil.copy(self.folder / "a.opsel", self.folder / "b.opsel")
        self.assertEqual(self.json("cache", "diff", "a.opsel", "b.opsel"), [])
        self.tune(matmul(4), cache="b.opsel")
        self.opsel("cache", "prune", "b.opsel", "-f", self.write("w.txt", matmul("[3,4]")))
        changes = self.json("cache", "diff", "a.opsel", "b.opsel")
        self.assertEqual(
            [(change["change"], change["problem"]) for change in changes],
            [("removed", matmul(2)), ("added", matmul(4))],
        )

    def test_prune_removes_only_what_is_stale_or_asked_for(self) -> None:
        name = self.copy_old_cache("a.opsel")
        self.tune(matmul(4), "--threads", "1,3")
        stale = [
            record["problem"] for record in self.json("cache", "show", name) if record["stale"]
        ]
        self.assertIn("matmul a=bf16:8x64 b=bf16:64x64:const", stale)
        self.assertEqual(self.json("cache", "prune", name, "--dry-run")[0]["removed"], len(stale))
        self.assertEqual(self.json("cache", "prune", name)[0]["kept"], 4 - len(stale))
        self.opsel(
            "cache", "prune", name, "--other-machines", "--threads", "3", "--older-than", "1d"
        )
        self.assertEqual(self.cached_problems(), [matmul(4)])
        self.opsel("cache", "prune", name, "--older-than", "0.001ms")
        self.assertEqual(self.cached_problems(), [])

    def test_the_report_stands_alone_and_keeps_names_as_text(self) -> None:
        name = self.copy_old_cache("<img src=x>&amp.opsel")
        self.opsel("report", name, "-o", "page.html")
        page = Page((self.folder / "page.html").read_text())
        for text in (name, "bf16_via_f32(reference)", "2.00x", "48.0 us", "WRONG: out at offset 0"):
            self.assertIn(text, page.text)
        self.assertFalse(page.tags & {"img", "script", "link"})
        self.assertFalse(page.attributes & {"src", "href"})

    def test_the_report_takes_a_workloads_counts_and_spares_caches(self) -> None:
        name = self.copy_old_cache()
        workload = self.write("w.txt", "matmul a=bf16:8x64 b=bf16:64x64:const count=5000")
        self.assertEqual(self.json("report", name, "-f", workload, "-o", "p.html")["records"], 1)
        self.assertIn("5.00 ms", (self.folder / "p.html").read_text())
        self.assert_refused("is a cache", "report", name, "-o", name)
        self.assert_refused("w.txt is not a report", "report", name, "-f", workload, "-o", workload)
        for _ in range(2):
            self.opsel("report", name, "-o", "page")
