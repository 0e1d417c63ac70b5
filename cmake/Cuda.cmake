# The CUDA back end: libopsel_cuda.so, which libopsel.so loads on demand.

option(OPSEL_WITH_CUDA "Build the CUDA module if the CUDA Toolkit is found" ON)
set(OPSEL_CUDA_ARCHITECTURES "80;90"
    CACHE STRING "GPUs to compile for, oldest first. Newer ones compile the first one's PTX")

if(OPSEL_WITH_CUDA)
  find_package(CUDAToolkit 13 QUIET)
endif()
if(NOT OPSEL_WITH_CUDA OR NOT CUDAToolkit_FOUND)
  message(STATUS "Building without the CUDA module")
  return()
endif()

set(cuda_dir "${PROJECT_SOURCE_DIR}/dnn/cuda")
file(GLOB_RECURSE OPSEL_CUDA_KERNELS CONFIGURE_DEPENDS "${cuda_dir}/*.cu")
file(GLOB_RECURSE cuda_sources CONFIGURE_DEPENDS "${cuda_dir}/*.cpp")

# All but the kernels. The tests link the same objects to an emulated GPU.
add_library(opsel_cuda_plans OBJECT ${cuda_sources})
target_link_libraries(opsel_cuda_plans PUBLIC opsel_dnn CUDA::toolkit)
target_compile_definitions(opsel_cuda_plans PRIVATE OPSEL_VERSION="${PROJECT_VERSION}")

# One PTX serves every architecture, which halves the build time.
list(GET OPSEL_CUDA_ARCHITECTURES 0 oldest)
list(TRANSFORM OPSEL_CUDA_ARCHITECTURES PREPEND "sm_" OUTPUT_VARIABLE codes)
list(JOIN codes "," codes)
set(nvcc_flags
  -std=c++20 --expt-relaxed-constexpr --compress-mode=size -O1 -DNDEBUG
  "--gpu-architecture=compute_${oldest}" "--gpu-code=${codes},compute_${oldest}"
  -Xcompiler=-fPIC,-fvisibility=hidden "-I${PROJECT_SOURCE_DIR}" "-I${PROJECT_SOURCE_DIR}/include")
if(CMAKE_COMPILE_WARNING_AS_ERROR)
  list(APPEND nvcc_flags --Werror=all-warnings)
endif()

# Plain commands, since CMake before 3.25.2 cannot ask nvcc for C++20.
set(kernel_objects)
file(MAKE_DIRECTORY "${PROJECT_BINARY_DIR}/kernels")
foreach(kernel IN LISTS OPSEL_CUDA_KERNELS)
  file(RELATIVE_PATH name "${cuda_dir}" "${kernel}")
  string(MAKE_C_IDENTIFIER "${name}" stem)
  set(object "${PROJECT_BINARY_DIR}/kernels/${stem}.o")
  add_custom_command(
    OUTPUT "${object}" DEPENDS "${kernel}" DEPFILE "${object}.d" VERBATIM
    COMMAND ${CMAKE_CXX_COMPILER_LAUNCHER} "${CUDAToolkit_NVCC_EXECUTABLE}" ${nvcc_flags}
            -MD -MF "${object}.d" -c "${kernel}" -o "${object}"
    COMMENT "Building CUDA object dnn/cuda/${name}")
  list(APPEND kernel_objects "${object}")
endforeach()

add_library(opsel_cuda MODULE ${kernel_objects})
target_link_libraries(opsel_cuda PRIVATE
  opsel_cuda_plans CUDA::cudart_static CUDA::cublas CUDA::cublasLt)
target_link_options(opsel_cuda PRIVATE
  "LINKER:--version-script=${cuda_dir}/exports.map" "LINKER:--as-needed"
  "$<$<NOT:$<BOOL:${OPSEL_SANITIZERS}>>:LINKER:-z,defs>")
set_target_properties(opsel_cuda PROPERTIES
  LINK_DEPENDS "${cuda_dir}/exports.map" LINK_DIRECTORIES "" BUILD_WITH_INSTALL_RPATH ON)

# Without a driver it could not run, so only `all` waits for it.
if(EXISTS /dev/nvidiactl OR EXISTS /dev/dxg)
  add_dependencies(opsel opsel_cuda)
endif()
