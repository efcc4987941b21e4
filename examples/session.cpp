// Streams a C++ program's profile to a file. Its spans end when an exception passes, too.
//
//   c++ -O2 session.cpp $(pkg-config --cflags --libs cprof) && ./a.out && cprof view sort.cprof
#include <algorithm>
#include <cprof.h>
#include <iostream>
#include <memory>
#include <random>
#include <stdexcept>
#include <vector>

static void check(cprof_status status) {
    if (status != CPROF_OK) throw std::runtime_error(cprof_last_error());
}

[[gnu::noinline]] static void sort_batch(std::size_t size) {
    CPROF_SPAN("batch");
    if (size == 0) throw std::invalid_argument("an empty batch");
    std::vector<unsigned> numbers(size);
    std::generate(numbers.begin(), numbers.end(), std::mt19937());
    std::sort(numbers.begin(), numbers.end());
}

int main() {
    std::unique_ptr<cprof_session, decltype(&cprof_session_destroy)> session(
        cprof_session_create(CPROF_BACKEND_IN_PROCESS), cprof_session_destroy);
    if (!session) check(CPROF_ERROR_MEMORY);
    check(cprof_session_configure(session.get(), "output=sort.cprof"));
    check(cprof_session_start(session.get()));
    for (std::size_t size : {1000000, 0, 500000}) {
        try {
            sort_batch(size);
        } catch (const std::invalid_argument &error) {
            std::cout << "skipped " << error.what() << '\n';
        }
    }
    check(cprof_session_stop(session.get()));
}
