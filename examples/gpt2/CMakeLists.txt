find_package(CLI11 CONFIG REQUIRED)
find_package(nlohmann_json CONFIG REQUIRED)

add_executable(gpt2 checkpoint.cpp elementwise.cpp linear.cpp main.cpp model.cpp sampler.cpp)
target_compile_features(gpt2 PRIVATE cxx_std_20)
target_link_libraries(gpt2 PRIVATE opsel::opsel CLI11::CLI11 nlohmann_json::nlohmann_json)
# So that the compiler vectorises its sums, and calls the C library's vector exp.
set_source_files_properties(elementwise.cpp PROPERTIES COMPILE_OPTIONS "-O3;-ffast-math")
# Parsing takes no time, and compiles twice as fast this way.
set_source_files_properties(checkpoint.cpp main.cpp PROPERTIES COMPILE_OPTIONS -O1)
