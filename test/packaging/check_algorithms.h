#pragma once

#ifdef __cplusplus
extern "C" {
#endif

/* Runs each algorithm on each problem of a null-terminated list, and prints those that are right.
 * Exits if a call fails. */
void check_algorithms(char** problems);

#ifdef __cplusplus
}
#endif
