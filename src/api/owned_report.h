#pragma once

#include <vector>

#include "opsel/opsel.h"
#include "src/survey.h"

namespace opsel::runtime {

// A report with the strings that it points into.
class OwnedReport : public opsel_report {
 public:
  explicit OwnedReport(Survey survey);
  OwnedReport(const OwnedReport&) = delete;

 private:
  Survey survey_;
  std::vector<opsel_candidate> views_;
};

inline const char* or_null(const std::string& text) {
  return text.empty() ? nullptr : text.c_str();
}

}  // namespace opsel::runtime
