// The command line's grammar and help. CLI11 is slow to compile, so no other file includes it.

#include <CLI/CLI.hpp>
#include <algorithm>
#include <cstdio>
#include <exception>
#include <string>

#include "tools/cli/commands.h"
#include "tools/cli/output.h"
#include "tools/cli/units.h"

namespace opsel::cli {
namespace {

constexpr const char* kOverview = R"(A problem is an operator, its operands and its attributes:
  matmul a=bf16:128x768 b=bf16:768x3072:t:const bias=bf16:3072 activation=gelu
An operand is name=dtype:shape[:layout][:const]. A workload file has one problem a line.

Examples:
  opsel tune -f examples/workloads/bert-base.txt --cache bert.opsel
  opsel report bert.opsel -o bert.html
  opsel tune --help

Exit status: 0 success, 1 failure, 2 bad usage or bad input.)";

constexpr const char* kExampleProblem = "matmul a=f32:128x768 b=f32:768x768:t:const";

// Messages spell traits with hyphens.
std::string as_identifier(std::string name) {
  std::ranges::replace(name, '-', '_');
  return name;
}

class CommandLine {
 public:
  CommandLine() {
    app_.set_version_flag("--version", std::string("opsel ") + opsel_version());
    app_.require_subcommand(0, 1)->footer(kOverview);
    app_.get_formatter()->enable_footer_formatting(false);
    app_.get_formatter()->column_width(34);
    // These may come before the command too, but its own help is where they are listed.
    app_.option_defaults()->group("");
    add_json(app_);
    add_choosing(app_);
    app_.option_defaults()->group("OPTIONS");

    add_machine(add(app_, "info", "Show the device, libraries and operators", run_info, {"info"}));
    add_inspection_commands();
    add_tune();
    add_cache_commands();
    add_report();
  }

  Exit run(int argc, char** argv) {
    try {
      app_.parse(argc, argv);
      if (command_ == nullptr) throw CLI::RequiredError("A command");
    } catch (const CLI::ParseError& error) {
      return app_.exit(error) == 0 ? Exit::kSuccess : Exit::kBadInput;
    }
    return command_(settings_);
  }

 private:
  using Command = Exit (*)(const Settings&);

  CLI::App& add(CLI::App& parent, const char* name, const char* summary, Command command,
                const std::vector<std::string>& examples) {
    std::string footer = "Examples:";
    for (const std::string& example : examples) footer += "\n  opsel " + example;
    CLI::App& added = *parent.add_subcommand(name, summary)->footer(footer);
    added.callback([this, command] { command_ = command; });
    add_json(added);
    return added;
  }

  static void add_duration(CLI::App& app, const char* name, double& seconds, const char* help) {
    const auto set = [&seconds, name](const std::string& text) {
      seconds = parse_duration(name, text);
    };
    app.add_option_function<std::string>(name, set, help)->type_name("TIME");
  }

  void add_json(CLI::App& app) { app.add_flag("--json", settings_.json, "Print JSON"); }

  void add_machine(CLI::App& app) {
    app.add_option("--device", settings_.device, "cpu (the default), cuda or cuda:N");
    app.add_option("--threads", settings_.threads, "How many to use (default: every core)")
        ->delimiter(',')
        ->allow_extra_args(false)
        ->check(CLI::Range(1, 1024).description(""))
        ->option_text("N");
    app.add_option("--max-isa", settings_.max_isa, "baseline, avx2, avx512 or avx512_bf16");
  }

  void add_choosing(CLI::App& app) {
    add_machine(app);
    app.add_option("--cache", settings_.cache, "The tuning cache (default: OPSEL_CACHE)")
        ->type_name("FILE");
    app.add_option("--base-cache", settings_.base_cache, "A read-only cache beneath it")
        ->type_name("FILE");
    app.add_option("--workspace-limit", settings_.workspace_limit, "Such as 0, 64k or 16MiB")
        ->transform(CLI::AsSizeValue(false))
        ->option_text("SIZE");
    app.add_option("--require", settings_.required_traits,
                   "deterministic, batch_invariant or capture_safe")
        ->delimiter(',')
        ->allow_extra_args(false)
        ->transform(CLI::IsMember({"deterministic", "batch_invariant", "capture_safe"},
                                  CLI::ignore_case, as_identifier))
        ->option_text("TRAIT");
    app.add_flag_callback(
        "-v,--verbose", [this] { settings_.log_level = OPSEL_LOG_DEBUG; },
        "Log why each choice is made");
  }

  void add_workloads(CLI::App& app, const char* help) {
    app.add_option("-f,--file", settings_.workloads, help)
        ->allow_extra_args(false)
        ->option_text("WORKLOAD");
  }

  CLI::App& add_problems(CLI::App& app) {
    app.add_option("problem", settings_.problem_words, "The words of one problem")
        ->option_text(" ");
    add_workloads(app, "A file of problems, or - for standard input");
    add_choosing(app);
    return app;
  }

  void add_temperature(CLI::App& app) {
    CLI::Option* cold = app.add_flag(
        "--cold", settings_.cold, "Read constant weights from memory (the default if count > 1)");
    app.add_flag("--hot", settings_.hot, "Let them stay in the processor's caches")->excludes(cold);
  }

  CLI::Option* add_pin(CLI::App& app) {
    return app.add_option("--algo", settings_.algorithm, "Pin an algorithm, as algos prints it")
        ->type_name("CHOICE");
  }

  void add_inspection_commands() {
    const std::string problem = kExampleProblem;
    add_pin(add_problems(add(app_, "algos", "List the algorithms for a problem, and the pick",
                             run_algos,
                             {"algos " + problem, "algos " + problem + " --workspace-limit 0"})));
    add_problems(add(app_, "check", "Compare every available algorithm with the reference",
                     run_check, {"check " + problem, "check -f model.txt --max-isa avx2"}));

    CLI::App& bench = add_problems(
        add(app_, "bench", "Time the pick, one algorithm or all", run_bench,
            {"bench " + problem + " --all", "bench -f model.txt --cache model.opsel"}));
    bench.add_flag("--all", settings_.all, "Time every available one")->excludes(add_pin(bench));
    add_duration(bench, "--time", settings_.seconds, "Spent on each, such as 0.1 or 100ms");
    add_temperature(bench);
  }

  void add_tune() {
    CLI::App& tune = add_problems(
        add(app_, "tune", "Measure what a cache lacks, and store it", run_tune,
            {"tune -f model.txt --cache model.opsel --threads 1,4,16 --budget 10m",
             "tune -f model.txt --cache part-3.opsel --shard 3/8",
             "tune 'matmul a=f32:[1..512]x768 b=f32:768x768:const' --cache model.opsel"}));
    tune.get_option("--threads")->description("A count, or a list such as 1,4,16");
    add_duration(tune, "--budget", settings_.budget, "Stop after 90s, 10m or 2h; costliest first");
    tune.add_flag("--force", settings_.force, "Measure again what the cache already has");
    tune.add_option("--shard", settings_.shard, "Tune only part I of N")->type_name("I/N");
    add_temperature(tune);
  }

  CLI::Option* add_files(CLI::App& app) {
    return app.add_option("files", settings_.files, "Cache files")->required()->option_text(" ");
  }

  void add_output(CLI::App& app, const char* help) {
    app.add_option("-o,--output", settings_.output, help)->required()->type_name("FILE");
  }

  void add_cache_commands() {
    CLI::App& cache = *app_.add_subcommand("cache", "Show, verify, diff, prune or merge caches");
    cache.require_subcommand(1)->footer("Example:\n  opsel cache show model.opsel");
    add_json(cache);

    CLI::App& show = add(cache, "show", "List each record's pick", run_cache_show,
                         {"cache show model.opsel --candidates"});
    add_files(show);
    show.add_flag("--candidates", settings_.candidates, "List the others that were measured too");

    add_files(add(cache, "verify", "Fail if a file is damaged, foreign or newer", run_cache_verify,
                  {"cache verify *.opsel"}));
    add_files(add(cache, "diff", "List the records that differ between two files", run_cache_diff,
                  {"cache diff old.opsel new.opsel"}))
        ->expected(2);

    CLI::App& prune = add(cache, "prune", "Remove stale records, and others if asked",
                          run_cache_prune, {"cache prune model.opsel --older-than 90d --dry-run"});
    add_files(prune);
    add_workloads(prune, "Also remove problems that this workload lacks");
    add_duration(prune, "--older-than", settings_.older_than, "Also those tuned this long ago");
    prune.add_flag("--other-machines", settings_.other_machines,
                   "Also those of another model, instruction set or thread count");
    add_machine(prune);
    prune.add_flag("--dry-run", settings_.dry_run, "Change nothing");

    CLI::App& merge = add(cache, "merge", "Add the records of several files to one",
                          run_cache_merge, {"cache merge part-*.opsel -o model.opsel"});
    add_files(merge);
    add_output(merge, "The cache to add to or create");
  }

  void add_report() {
    CLI::App& report = add(app_, "report", "Chart a cache as one self-contained HTML page",
                           run_report, {"report model.opsel -o report.html"});
    add_files(report);
    add_output(report, "The page to write");
    add_workloads(report, "Show only this workload's problems, with its counts");
  }

  CLI::App app_{"opsel chooses, tunes and caches algorithms for DNN operators.", "opsel"};
  Settings settings_;
  Command command_ = nullptr;
};

Exit run(int argc, char** argv) {
  try {
    const Exit status = CommandLine().run(argc, argv);
    if (std::fflush(stdout) != 0) throw std::runtime_error("cannot write to standard output");
    return status;
  } catch (const std::exception& error) {
    print_error(error.what());
    return exit_status_of(error);
  }
}

}  // namespace
}  // namespace opsel::cli

int main(int argc, char** argv) { return static_cast<int>(opsel::cli::run(argc, argv)); }
