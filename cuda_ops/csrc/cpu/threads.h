// Jobs on torch's own threads. A second pool would fight them for the cores while they spin.
#pragma once
#include <algorithm>
#include <atomic>
#include <memory>
#include <new>

#include "../interface.h"
#include "simd.h"

inline int64_t threads_of(const Place& place) { return place.handle ? place.number : 1; }

constexpr Place ALONE = {nullptr, 1};

// Calls work(0), ..., work(jobs − 1). No result may depend on which thread gets a job.
template <class Work>
void parallel(const Place& place, int64_t jobs, const Work& work) {
    if (threads_of(place) < 2 || jobs < 2) {
        for (int64_t job = 0; job < jobs; job++) work(job);
        return;
    }
    struct Shared {
        const Work& work;
        int64_t jobs, stride;
        std::atomic<int64_t> next{0};
        std::atomic<bool> failed{false};
    } shared{work, jobs, std::max<int64_t>(jobs / (16 * place.number), 1)};
    auto take = +[](void* pointer) {
        Shared& s = *static_cast<Shared*>(pointer);
        try {
            for (int64_t at; (at = s.next.fetch_add(s.stride)) < s.jobs;)
                for (int64_t job = at; job < std::min(at + s.stride, s.jobs); job++) s.work(job);
        } catch (const std::bad_alloc&) {
            s.failed = true;
        }
    };
    using Launch = void (*)(void (*)(void*), void*, unsigned, unsigned);
    reinterpret_cast<Launch>(place.handle)(take, &shared, place.number, 0);
    if (shared.failed) throw std::bad_alloc();
}

// Working memory that a thread keeps, since fresh pages cost as much as the arithmetic in them.
class Scratch {
    std::unique_ptr<Vec[]> memory;
    int64_t size = 0;

  public:
    Vec* vectors(int64_t count) {
        if (count > size) {
            size = 0;
            memory.reset();
            memory.reset(new Vec[count]);
            size = count;
        }
        return memory.get();
    }

    float* floats(int64_t count) {
        return reinterpret_cast<float*>(vectors(ceil_div(count, LANES)));
    }
};

template <class Work>
const char* guarded(const Work& work) {
    try {
        work();
        return nullptr;
    } catch (const std::bad_alloc&) {
        return "out of memory";
    }
}
