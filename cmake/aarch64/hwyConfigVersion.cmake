# The headers are those that environment.txt pins.
set(PACKAGE_VERSION_COMPATIBLE TRUE)
