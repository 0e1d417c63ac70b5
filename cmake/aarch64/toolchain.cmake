# Cross-compiles with the tools that `./dev aarch64` installs, and runs the programs under QEMU.
set(CMAKE_SYSTEM_NAME Linux)
set(CMAKE_SYSTEM_PROCESSOR aarch64)

cmake_path(SET deps NORMALIZE "${CMAKE_CURRENT_LIST_DIR}/../../.deps")
set(triple aarch64-conda-linux-gnu)
set(CMAKE_C_COMPILER "${deps}/aarch64/bin/${triple}-gcc")
set(CMAKE_CXX_COMPILER "${deps}/aarch64/bin/${triple}-g++")

# A Neoverse N1 has NEON but no SVE.
file(GLOB runtime "${deps}/aarch64/lib/gcc/${triple}/*")
set(CMAKE_CROSSCOMPILING_EMULATOR "${deps}/aarch64/bin/qemu-execve-aarch64" -cpu neoverse-n1
    -L "${deps}/aarch64/${triple}/sysroot" -E "LD_LIBRARY_PATH=${runtime}")

# The host's packages lend their headers and flatc. This folder replaces the two that are linked.
list(APPEND CMAKE_PREFIX_PATH "${deps}/libraries")
set(hwy_DIR "${CMAKE_CURRENT_LIST_DIR}")
set(GTest_DIR "${CMAKE_CURRENT_LIST_DIR}")
