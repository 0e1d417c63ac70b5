# The module again, with its kernels compiled for the host and an emulated GPU in place of CUDA.
file(GLOB emulator_sources CONFIGURE_DEPENDS emulator/*.cpp)
add_library(opsel_cuda_emulated SHARED
  ${OPSEL_CUDA_KERNELS} ${emulator_sources} ../conformance/guarded_memory.cpp)
set_source_files_properties(${OPSEL_CUDA_KERNELS} PROPERTIES
  LANGUAGE CXX COMPILE_OPTIONS "-fno-strict-aliasing;-Wno-maybe-uninitialized")
set_source_files_properties(${emulator_sources} PROPERTIES COMPILE_OPTIONS -fvisibility=default)
target_include_directories(opsel_cuda_emulated PRIVATE emulator/include)
target_include_directories(opsel_cuda_emulated SYSTEM PRIVATE "${CUDAToolkit_INCLUDE_DIRS}/cccl")
target_link_libraries(opsel_cuda_emulated PRIVATE opsel_cuda_plans CUDA::cublasLt)
target_link_options(opsel_cuda_emulated PRIVATE "LINKER:-Bsymbolic" "LINKER:--exclude-libs,ALL")

# One set of tests, linked to each.
file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_library(opsel_cuda_tests OBJECT ${sources} ../ops/matmul/random_problems.cpp)
target_link_libraries(opsel_cuda_tests PUBLIC opsel_test_support CUDA::toolkit)
add_executable(opsel_cuda_test)
target_link_libraries(opsel_cuda_test PRIVATE opsel_cuda_tests CUDA::cudart_static)
add_dependencies(opsel_cuda_test opsel_cuda)
add_executable(opsel_cuda_emulated_test)
target_link_libraries(opsel_cuda_emulated_test PRIVATE opsel_cuda_tests opsel_cuda_emulated)

function(opsel_add_cuda_test name module device program)
  add_test(NAME ${name} COMMAND ${program} --gtest_brief=1)
  set_tests_properties(${name} PROPERTIES
    ENVIRONMENT "OPSEL_CUDA_MODULE=$<TARGET_FILE:${module}>;OPSEL_TEST_DEVICE=${device};${ARGN}")
endfunction()

opsel_add_cuda_test(cuda_conformance opsel_cuda cuda opsel_conformance_test)
opsel_add_cuda_test(cuda_runtime opsel_cuda cuda opsel_cuda_test)
set_tests_properties(cuda_conformance cuda_runtime PROPERTIES
  SKIP_REGULAR_EXPRESSION "CUDA is unavailable: (there is no NVIDIA driver\n|no CUDA-capable)")
# The second GPU is not the current one, so a call that forgets to select it fails.
opsel_add_cuda_test(emulated_cuda_conformance opsel_cuda_emulated cuda:1 opsel_conformance_test)
opsel_add_cuda_test(emulated_cuda_runtime opsel_cuda_emulated cuda opsel_cuda_emulated_test)

if(OPSEL_BUILD_CLI)
  # As a user meets it: the library finds the real module beside itself.
  add_test(NAME cuda_opens_or_says_why_not COMMAND opsel_cli info --device cuda)
  set_tests_properties(cuda_opens_or_says_why_not PROPERTIES
    PASS_REGULAR_EXPRESSION "cuda:0|^opsel: CUDA is unavailable: [^(\n]+\n$")
endif()
