#pragma once

#include "tools/cli/settings.h"

namespace opsel::cli {

Exit run_info(const Settings& settings);
Exit run_algos(const Settings& settings);
Exit run_check(const Settings& settings);
Exit run_bench(const Settings& settings);
Exit run_tune(const Settings& settings);
Exit run_cache_show(const Settings& settings);
Exit run_cache_verify(const Settings& settings);
Exit run_cache_diff(const Settings& settings);
Exit run_cache_prune(const Settings& settings);
Exit run_cache_merge(const Settings& settings);
Exit run_report(const Settings& settings);

}  // namespace opsel::cli
