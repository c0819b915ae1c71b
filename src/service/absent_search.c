/* Lets the program link until src/search defines these; its definitions then win. */
#include "meshplan/search/search.h"

__attribute__((weak)) Status search_plans(const JobSpec *spec, const Calibration *calibration,
                                          const SearchControl *control, SearchResult *result, Problem *problem) {
    (void)spec, (void)calibration, (void)control;
    *result = (SearchResult){0};
    return problem_add(problem, STATUS_IO, "", "the search is not built yet");
}

__attribute__((weak)) void search_result_free(SearchResult *result) {
    (void)result;
}
