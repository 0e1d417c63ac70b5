# The report's style sheet is compiled in, so that the page and the program each stand alone.
file(READ report.css OPSEL_REPORT_CSS)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS report.css)
file(CONFIGURE OUTPUT generated/report_css.h @ONLY
     CONTENT "inline constexpr char kReportCss[] = R\"css(@OPSEL_REPORT_CSS@)css\";\n")

add_executable(opsel_cli
  cache_commands.cpp inspect_commands.cpp main.cpp output.cpp progress.cpp report_command.cpp
  settings.cpp size_lists.cpp table.cpp tune_command.cpp units.cpp workload.cpp)
set_target_properties(opsel_cli PROPERTIES OUTPUT_NAME opsel)
target_include_directories(opsel_cli PRIVATE "${PROJECT_SOURCE_DIR}")
target_include_directories(opsel_cli SYSTEM PRIVATE "${CMAKE_CURRENT_BINARY_DIR}/generated")
# The time goes on the library's work, and these headers compile twice as fast this way.
target_compile_options(opsel_cli PRIVATE $<$<NOT:$<CONFIG:Debug>>:-O1>)
target_link_libraries(opsel_cli PRIVATE
  opsel opsel_options CLI11::CLI11 fmt::fmt-header-only indicators::indicators
  nlohmann_json::nlohmann_json)
